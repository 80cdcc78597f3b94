/* An open model, and how the engine's files call each other. Not for applications. */
#ifndef ESPTGPT_STATE_H
#define ESPTGPT_STATE_H

#include "esptgpt_math.h"

#include "esptgpt.h"
#include "esptgpt_format.h"
#include "esptgpt_kernels.h"
#include "esptgpt_tokenizer.h"

enum { ESPTGPT_MAX_LANES = 8, ESPTGPT_CACHE_LINE = 32, ESPTGPT_FLASH = ESPTGPT_PSRAM + 1 };

/* Consecutive lines of a matrix that lie together. A line is a row or, if it is stored by column, a column. */
typedef struct {
    const uint32_t *words;
    uint32_t lines;
    uint32_t memory; /* an esptgpt_memory_t, or ESPTGPT_FLASH */
} esptgpt_part_t;

typedef struct {
    esptgpt_part_t parts[2]; /* two, so that a matrix can use up the end of a region */
    const int16_t *scales;
    const int32_t *bias;
    uint32_t rows, columns, stride; /* the stride is a line's words */
    int16_t exponent;
    uint8_t bits, by_column, shift;
} esptgpt_matrix_t;

typedef struct {
    const int16_t *gain, *bias;
    int16_t gain_exponent, bias_exponent;
} esptgpt_norm_t;

typedef struct {
    esptgpt_norm_t attention_norm, mlp_norm;
    esptgpt_matrix_t qkv, out, up, down;
    uint8_t *keys, *values; /* an esptgpt_cache_t's array for each key/value head */
    uint8_t *key_scales;    /* [kv_heads][slots] in 8-bit models, whose accuracy is worth the time; else NULL */
    uint32_t window;        /* a token's slot is its position modulo this */
    uint32_t cache_in_psram;
} esptgpt_layer_t;

/* One token on its way through the layers. Several travel together so that flash is read once for them all. */
typedef struct {
    int32_t *residual;    /* [width] */
    int32_t *work;        /* the latest matrix's output */
    void *input;          /* the next matrix's, as the kernels want it, */
    esptgpt_scale_t step; /* and what one code of it stands for */
    int16_t *turns;       /* [head_size] cosine and sine of each pair's angle */
} esptgpt_lane_t;

/* A core's scratch for attention; see esptgpt_head_t. */
typedef struct {
    int32_t *scores;
    int16_t *weights, *query;
    esptgpt_run_t *runs;
    void *prepared;
} esptgpt_scratch_t;

typedef enum { ESPTGPT_IDLE, ESPTGPT_WRITING, ESPTGPT_THINKING, ESPTGPT_ANSWERING, ESPTGPT_DECLINING } esptgpt_phase_t;

typedef struct esptgpt_state {
    uint32_t vocab, context, layer_count, width, heads, kv_heads, head_size, hidden, layer_norm, activation;
    const esptgpt_kernels_t *kernels;
    esptgpt_layer_t *layers;
    uint32_t position; /* how many tokens the layers have read */
    uint32_t flash_bytes, psram_bytes;
    esptgpt_share_t *share;
    void *cores;

    int16_t *codes;  /* the latest vector, quantized */
    int32_t *logits; /* [vocab], in the first lane's work */
    int16_t *decay;
    int32_t decay_reach;
    const esptgpt_line_t *curve;
    const uint32_t *rotary_rates;
    esptgpt_scale_t epsilon;
    uint32_t lane_count;
    esptgpt_lane_t lanes[ESPTGPT_MAX_LANES];
    esptgpt_scratch_t scratch[2];
    esptgpt_matrix_t embedding, positions, head;
    esptgpt_norm_t final_norm;
    const esptgpt_header_t *header;

    esptgpt_tokenizer_t tokenizer;
    uint16_t *tokens; /* the text's end: `held` tokens, of which the layers have read the first `read` */
    uint32_t capacity, held, read, prompt_bytes;
    esptgpt_phase_t phase;
    uint32_t cursor;     /* the next token of an answer, or byte of the words that decline one */
    uint32_t confidence; /* 65536ths */
    bool starts_text;    /* nothing has been written or prompted yet */
    uint8_t partial[4], partial_length; /* an unfinished character */
    char piece[ESPTGPT_MAX_PIECE + 4];
} esptgpt_state_t;

/* esptgpt_file.c */
uint32_t esptgpt_crc(uint32_t crc, const uint32_t *words, size_t count);
esptgpt_status_t esptgpt_check_header(const esptgpt_config_t *config);
esptgpt_status_t esptgpt_check_sum(const esptgpt_config_t *config);
esptgpt_status_t esptgpt_read_model(esptgpt_state_t *state, const esptgpt_config_t *config);

/* esptgpt_layout.c. An observer is told where everything would go, and no weights are copied. */
typedef void esptgpt_observer_t(const char *name, int32_t layer, int32_t region, size_t bytes);
esptgpt_status_t esptgpt_lay_out(esptgpt_state_t **state, const esptgpt_config_t *config, esptgpt_observer_t *observer);

/* esptgpt_vector.c. Those that return a scale leave numbers of that unit, rather than fixed-point ones. */
esptgpt_scale_t esptgpt_normalize(const esptgpt_state_t *state, const esptgpt_norm_t *norm, const int32_t *residual,
                                  int32_t *normal);
esptgpt_scale_t esptgpt_activate(const esptgpt_state_t *state, int32_t *values);
esptgpt_scale_t esptgpt_quantize(const esptgpt_state_t *state, const int32_t *values, uint32_t count,
                                 esptgpt_scale_t unit, int16_t *codes);
void esptgpt_accumulate(int32_t *residual, const int32_t *values, uint32_t count);

/* esptgpt_matrix.c */
void esptgpt_look_up(esptgpt_state_t *state, const esptgpt_matrix_t *table, uint32_t row, int32_t *values);
void esptgpt_set_input(esptgpt_state_t *state, const esptgpt_matrix_t *matrix, esptgpt_lane_t *lane,
                       esptgpt_scale_t unit);
void esptgpt_project(esptgpt_state_t *state, const esptgpt_matrix_t *matrix, const esptgpt_lane_t *lanes,
                     uint32_t lane_count);

/* esptgpt_columns.c: adds to sums[first_row...end_row) the products of some of a matrix's columns. */
void esptgpt_add_columns(const esptgpt_kernels_t *kernels, const esptgpt_matrix_t *matrix, const uint32_t *words,
                         const int16_t *codes, uint32_t columns, uint32_t first_row, uint32_t end_row, int32_t *sums);

/* esptgpt_attention.c */
void esptgpt_set_turns(const esptgpt_state_t *state, const esptgpt_lane_t *lane, uint32_t position);
void esptgpt_remember(esptgpt_state_t *state, const esptgpt_layer_t *layer, const esptgpt_lane_t *lane,
                      uint32_t position);
esptgpt_scale_t esptgpt_attend(esptgpt_state_t *state, const esptgpt_layer_t *layer, const esptgpt_lane_t *lane,
                               uint32_t position);

/* esptgpt_forward.c: reads up to lane_count tokens and, if asked, leaves the logits of the one after them. */
void esptgpt_forward(esptgpt_state_t *state, const uint16_t *tokens, uint32_t count, bool predict);

/* esptgpt_sampler.c. Sampling spoils the logits. */
uint16_t esptgpt_likeliest(const int32_t *logits, uint32_t vocab);
uint32_t esptgpt_probability(const int32_t *logits, uint32_t vocab, uint16_t likeliest);
uint16_t esptgpt_sample(int32_t *logits, uint32_t vocab, esptgpt_sampling_t *sampling, const uint16_t *recent,
                        uint32_t recent_count);

/* esptgpt_text.c: the two halves of esptgpt_next. The first says whether it left fresh logits. */
bool esptgpt_read_some(esptgpt_t *gpt);
esptgpt_status_t esptgpt_write_some(esptgpt_t *gpt, const char **piece);

/* esptgpt.c */
esptgpt_status_t esptgpt_start(esptgpt_t *gpt, const esptgpt_config_t *config);
void esptgpt_use_kernels(esptgpt_t *gpt, const esptgpt_kernels_t *kernels);
uint32_t esptgpt_digest(esptgpt_state_t *state, uint32_t tokens);

/* Both halves of a job: at once if there is a second core. */
ESPTGPT_INLINE void esptgpt_run(const esptgpt_state_t *state, esptgpt_job_t *job, void *argument) {
    if (state->share)
        state->share(state->cores, job, argument);
    else
        job(argument, -1); /* the whole */
}

ESPTGPT_INLINE uint32_t esptgpt_cache_bytes(const esptgpt_state_t *state, const esptgpt_layer_t *layer) {
    return ESPTGPT_PAD(layer->window, 16) * ESPTGPT_PAD(state->head_size, 4);
}

#endif
