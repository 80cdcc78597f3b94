/* The portable kernels, which define what the tuned ones must compute, and the list of this build's sets. */
#include "esptgpt_kernels.h"

void esptgpt_portable_prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    (void)bits;
    __builtin_memcpy(prepared, codes, ESPTGPT_PAD(columns, 32) * sizeof *codes);
}

ESPTGPT_INLINE int32_t dot(const uint32_t *words, const int16_t *codes, uint32_t columns, uint32_t bits) {
    int32_t sum = 0;
    for (uint32_t column = 0; column < columns; column += 32 / bits) {
        uint32_t word = esptgpt_signed_word(words++, bits);
        for (uint32_t bit = 0; bit < 32; bit += bits) sum += esptgpt_weight(word, bit, bits) * *codes++;
    }
    return sum;
}

static void multiply(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums) {
    for (uint32_t row = 0; row < rows->count; row++) {
        const uint32_t *words = rows->words + row * rows->stride;
        int32_t sum = rows->bits == 4 ? dot(words, prepared, rows->columns, 4) : dot(words, prepared, rows->columns, 8);
        sums[row] = sum >> rows->shift;
    }
}

/* Keys and values lie [channel][slot], so that a compiler can vectorise along the slots. */
void esptgpt_portable_remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value) {
    int8_t *keys = cache->keys, *values = cache->values;
    for (uint32_t channel = 0; channel < cache->size; channel++, slot += cache->slots) {
        keys[slot] = (int8_t)key[channel];
        values[slot] = (int8_t)value[channel];
    }
}

uint32_t esptgpt_portable_attend(const esptgpt_head_t *head, int32_t *mixed) {
    const size_t filled = head->filled, padded = ESPTGPT_PAD(filled, 16), slots = head->cache.slots;
    int32_t *restrict scores = head->scores;
    for (size_t slot = 0; slot < padded; slot++) scores[slot] = 0;
    for (size_t channel = 0; channel < head->cache.size; channel++) {
        const int8_t *restrict keys = (const int8_t *)head->cache.keys + channel * slots;
        const int16_t query = head->query[channel];
        for (size_t slot = 0; slot < padded; slot++) scores[slot] += (int16_t)(query * keys[slot]);
    }

    int32_t best = scores[0];
    for (size_t slot = 0; slot < filled; slot++) best = esptgpt_max(best, scores[slot]);
    __builtin_memset(head->weights, 0, 2 * padded);
    uint32_t total = esptgpt_weigh(head, best, 0, 0);

    for (size_t channel = 0; channel < head->cache.size; channel++) {
        const int8_t *values = (const int8_t *)head->cache.values + channel * slots;
        int32_t sum = 0;
        for (size_t slot = 0; slot < padded; slot++) sum += head->weights[slot] * values[slot];
        mixed[channel] = sum;
    }
    return total;
}

const esptgpt_kernels_t esptgpt_portable_kernels = {
    "portable", esptgpt_portable_prepare, multiply, esptgpt_portable_remember, esptgpt_portable_attend,
};

const esptgpt_kernels_t *const esptgpt_kernel_sets[] = {
#ifdef ESPTGPT_PIE
    &esptgpt_pie_kernels,
#endif
#ifdef ESPTGPT_MAC16
    &esptgpt_mac16_kernels,
#endif
#ifdef ESPTGPT_PACKED
    &esptgpt_packed_kernels,
#endif
#ifdef ESPTGPT_VECTOR
    &esptgpt_vector_kernels,
#endif
    &esptgpt_portable_kernels, NULL,
};
