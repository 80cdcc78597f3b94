/* esptgpt: a GPT in integers. It allocates nothing and has no globals, and gives the same text on every chip.
 *
 *     esptgpt_open(&gpt, model, sizeof model, pool, sizeof pool);
 *     esptgpt_prompt(&gpt, "Once upon a time");
 *     while (esptgpt_next(&gpt, &piece) == ESPTGPT_OK) print(piece);
 */
#ifndef ESPTGPT_H
#define ESPTGPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "esptgpt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { ESPTGPT_ALIGNMENT = 16, ESPTGPT_MAX_REGIONS = 8, ESPTGPT_DEFAULT_PROMPT_BYTES = 1024 };

/* Part of the model file, read in place. The first starts at offset 0 and takes any access. */
typedef struct {
    const void *data; /* aligned to ESPTGPT_ALIGNMENT, as is the offset */
    size_t offset;    /* within the file */
    size_t size;      /* may run past the file's end */
    bool words_only;  /* only aligned 32-bit loads work, as on the ESP32's instruction bus */
} esptgpt_segment_t;

typedef enum { ESPTGPT_SRAM, ESPTGPT_WORD_RAM, ESPTGPT_PSRAM } esptgpt_memory_t;

/* Memory that the engine may use for as long as it is open. What its buffers leave over holds weights. */
typedef struct {
    void *data; /* loses its first bytes unless aligned to ESPTGPT_ALIGNMENT */
    size_t size;
    esptgpt_memory_t kind;
} esptgpt_region_t;

/* Runs job(argument, 0) here and job(argument, 1) on the other core, and returns when both have. */
typedef void esptgpt_job_t(void *argument, int half);
typedef void esptgpt_share_t(void *cores, esptgpt_job_t *job, void *argument);

typedef struct {
    const esptgpt_segment_t *segments;
    size_t segment_count;
    const esptgpt_region_t *regions;
    size_t region_count;
    uint32_t context;       /* tokens of window; 0 is the model's own */
    uint32_t prompt_bytes;  /* longest prompt; 0 is ESPTGPT_DEFAULT_PROMPT_BYTES */
    esptgpt_share_t *share; /* NULL for one core */
    void *cores;            /* passed to share */
} esptgpt_config_t;

/* Change these at any time. A question-and-answer model ignores all but the last, and answers greedily. */
typedef struct {
    uint32_t tokens;         /* most tokens to generate for a prompt; 0 is no limit */
    uint32_t temperature;    /* thousandths; 0 is greedy */
    uint32_t top_k;          /* 0 keeps every token */
    uint32_t top_p;          /* thousandths */
    uint32_t repeat_penalty; /* thousandths; divides the odds of each recent token */
    uint32_t repeat_window;  /* how many tokens are recent, up to the context */
    uint32_t seed;           /* advances with each draw; set it before a prompt to repeat a text */
    uint32_t ignore_stop;    /* nonzero to write on past any end, even an answer's, as a benchmark does */
} esptgpt_sampling_t;

/* What the engine found and did; for reading only. */
typedef struct {
    uint32_t file_bytes, checksum, parameters, bits, vocab, layers, width, context;
    uint32_t answers_questions; /* nonzero for a question-and-answer model */
    uint32_t rejected_kernels;  /* how many faster kernel sets failed the self-check */
    uint32_t prompt_tokens;     /* in the latest prompt */
    uint32_t generated;         /* tokens since that prompt */
    uint32_t confidence;        /* in the latest answer to a question, in thousandths */
    uint32_t flash_bytes;       /* of weights read from the segments, in whole cache lines; wraps around */
    uint32_t psram_bytes;       /* the same, for weights and cache in PSRAM */
} esptgpt_info_t;

typedef struct {
    esptgpt_sampling_t sampling;
    esptgpt_info_t info;
    const char *kernels;          /* the name of the set in use */
    struct esptgpt_state *state;  /* lives in the regions; NULL unless open */
} esptgpt_t;

/* Checks the model's format and checksum, and lays out the pool. The model must stay where it is. */
esptgpt_status_t esptgpt_open(esptgpt_t *gpt, const void *model, size_t model_size, void *pool, size_t pool_size);

/* The same for a model in several segments, several regions, a shorter window or two cores. */
esptgpt_status_t esptgpt_open_with(esptgpt_t *gpt, const esptgpt_config_t *config);

/* Runs a few tokens and compares the result with the PC's, falling back to slower kernels until they agree. */
esptgpt_status_t esptgpt_self_check(esptgpt_t *gpt);

/* Starts a new text with a UTF-8 prompt, which may be empty. Quick: esptgpt_next does the work. */
esptgpt_status_t esptgpt_prompt(esptgpt_t *gpt, const char *text);

/* The same, but the model remembers the text so far. Each question still stands alone. */
esptgpt_status_t esptgpt_append(esptgpt_t *gpt, const char *text);

/* Does one step: reads a few tokens of the prompt, or generates one. Gives whole UTF-8 characters, possibly none,
 * valid until the next call; or returns ESPTGPT_DONE. */
esptgpt_status_t esptgpt_next(esptgpt_t *gpt, const char **piece);

const char *esptgpt_explain(esptgpt_status_t status);

#ifdef __cplusplus
}
#endif
#endif
