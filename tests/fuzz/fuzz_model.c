/* The input is a model file. Its checksum is made valid, and the bits that stood there choose how it is run. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "esptgpt_state.h"

static void share(void *cores, esptgpt_job_t *job, void *argument) {
    (void)cores;
    job(argument, 1);
    job(argument, 0);
}

static void generate(esptgpt_t *gpt, int steps) {
    const char *piece;
    while (steps-- && esptgpt_next(gpt, &piece) == ESPTGPT_OK) assert(strlen(piece) < ESPTGPT_MAX_PIECE + 4);
}

static void run(const uint32_t *words, size_t size, uint32_t choices) {
    size_t front = choices & 1 ? size / 32 * 16 : size;
    const esptgpt_segment_t segments[] = {{words, 0, choices & 2 ? size : front, false},
                                          {words + front / 4, front, size - front, true}};
    esptgpt_region_t regions[] = {{NULL, 6000 + (choices >> 24) * 100, ESPTGPT_SRAM},
                                  {NULL, (choices >> 16 & 255) * 20, ESPTGPT_WORD_RAM},
                                  {NULL, choices & 4 ? 20000 : 0, ESPTGPT_PSRAM}};
    for (int i = 0; i < 3; i++) regions[i].data = malloc(regions[i].size);
    const esptgpt_config_t config = {segments, 2, regions, 3, choices >> 8 & 15, 64, choices & 8 ? share : NULL, NULL};
    esptgpt_t gpt;
    if (esptgpt_open_with(&gpt, &config) == ESPTGPT_OK) {
        gpt.sampling.temperature = choices & 16 ? 0 : choices & 32 ? 1 : 900;
        gpt.sampling.top_k = choices & 64 ? 0 : 5;
        gpt.sampling.repeat_penalty = choices & 128 ? 10000 : 1000;
        assert(esptgpt_prompt(&gpt, "The cat, \xC3\xA9 1") == ESPTGPT_OK);
        generate(&gpt, 24);
        assert(esptgpt_append(&gpt, "a") == ESPTGPT_OK);
        generate(&gpt, 3);
        if (choices >> 12 & 1) esptgpt_self_check(&gpt);
    }
    for (int i = 0; i < 3; i++) free(regions[i].data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t *words = malloc(size), choices = 0;
    memcpy(words, data, size);
    if (size >= sizeof(esptgpt_header_t)) {
        esptgpt_header_t *header = (esptgpt_header_t *)words;
        size_t checked = header->file_bytes < size ? header->file_bytes : size;
        choices = header->checksum;
        if (checked > ESPTGPT_CHECKED_FROM) {
            header->checksum = esptgpt_crc(0, words + ESPTGPT_CHECKED_FROM / 4, (checked - ESPTGPT_CHECKED_FROM) / 4);
        }
    }
    run(words, size, choices);
    free(words);
    return 0;
}
