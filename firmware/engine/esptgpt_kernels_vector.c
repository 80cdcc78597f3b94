/* Kernels for PCs: loops shaped so that the compiler uses the processor's vector multiply-adds. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_VECTOR

typedef int16_t __attribute__((may_alias)) half_t;

/* Weights are taken a half-word at a time, so the codes are dealt into one run for each place in a half-word. */
static void prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    const uint32_t places = 16 / bits, halves = ESPTGPT_PAD(columns * bits, 128) / 16;
    int16_t *runs = prepared;
    for (uint32_t place = 0; place < places; place++)
        for (uint32_t half = 0; half < halves; half++) *runs++ = codes[half * places + place];
}

ESPTGPT_INLINE int32_t dot(const half_t *halves, const int16_t *runs, size_t count, uint32_t bits) {
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        const int16_t half = halves[i];
        if (bits == 8) {
            sum += (int16_t)((half & 255) - 128) * runs[i];
            sum += (int16_t)(half >> 8) * runs[count + i];
        } else {
            sum += (int16_t)(((half & 15) - 8) * runs[i] + ((half >> 4 & 15) - 8) * runs[count + i] +
                             ((half >> 8 & 15) - 8) * runs[2 * count + i] + (half >> 12) * runs[3 * count + i]);
        }
    }
    return sum;
}

ESPTGPT_INLINE void multiply_rows(const esptgpt_rows_t *rows, const int16_t *restrict runs, int32_t *restrict sums,
                                  size_t halves, uint32_t bits) {
    const half_t *row = (const half_t *)rows->words;
    const uint32_t count = rows->count, shift = rows->shift;
    for (uint32_t i = 0; i < count; i++, row += halves) sums[i] = dot(row, runs, halves, bits) >> shift;
}

#define AT_LENGTH(halves) \
    (rows->bits == 8 ? multiply_rows(rows, prepared, sums, halves, 8) : multiply_rows(rows, prepared, sums, halves, 4))

/* A short row whose length is known needs no loop, and its codes stay in registers. */
static void multiply(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums) {
    switch (2 * (size_t)rows->stride) {
    case 16: AT_LENGTH(16); break;
    case 24: AT_LENGTH(24); break;
    case 32: AT_LENGTH(32); break;
    case 48: AT_LENGTH(48); break;
    case 64: AT_LENGTH(64); break;
    default: AT_LENGTH(2 * (size_t)rows->stride);
    }
}

const esptgpt_kernels_t esptgpt_vector_kernels = {
    "vector", prepare, multiply, esptgpt_portable_remember, esptgpt_portable_attend,
};

#endif
