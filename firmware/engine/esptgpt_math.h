/* Integer arithmetic that gives the same bits on every chip, with no 64-bit division. */
#ifndef ESPTGPT_MATH_H
#define ESPTGPT_MATH_H

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O2") /* Arduino builds with -Os */
#define ESPTGPT_UNROLL _Pragma("GCC unroll 8")
#else
#define ESPTGPT_UNROLL
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ESPTGPT_INLINE static inline __attribute__((always_inline))
#define ESPTGPT_PAD(size, unit) (((size) + (unit) - 1) / (unit) * (unit))

/* Does `action` for `count` elements, indexed by I from pointers that `advance` moves on by STEP. The chips get four
 * to a pass, which spares most of the pointer arithmetic; a PC's compiler does better with the plain loop. */
#if defined(__x86_64__) || defined(__aarch64__)
#define ESPTGPT_EACH(count, advance, action) ESPTGPT_PASSES(count, 1, advance, ESPTGPT_AT(0, action))
#else
#define ESPTGPT_EACH(count, advance, action) \
    do { \
        ESPTGPT_PASSES((count) / 4, 4, advance, \
                       ESPTGPT_AT(0, action) ESPTGPT_AT(1, action) ESPTGPT_AT(2, action) ESPTGPT_AT(3, action)); \
        ESPTGPT_PASSES((count) % 4, 1, advance, ESPTGPT_AT(0, action)); \
    } while (0)
#endif
#define ESPTGPT_AT(index, action) { enum { I = index }; action; }
#define ESPTGPT_PASSES(passes, step, advance, actions) \
    for (uint32_t passes_left = passes; passes_left; passes_left--) { enum { STEP = step }; actions advance; }

/* Vectors of int32_t are fixed-point with this many fraction bits, unless they say otherwise. */
enum { ESPTGPT_FRACTION = 16, ESPTGPT_CODE_MAX = 127 };

ESPTGPT_INLINE int32_t esptgpt_min(int32_t a, int32_t b) { return a < b ? a : b; }
ESPTGPT_INLINE int32_t esptgpt_max(int32_t a, int32_t b) { return a > b ? a : b; }
ESPTGPT_INLINE uint32_t esptgpt_least(uint32_t a, uint32_t b) { return a < b ? a : b; }
ESPTGPT_INLINE uint32_t esptgpt_most(uint32_t a, uint32_t b) { return a > b ? a : b; }
ESPTGPT_INLINE int32_t esptgpt_clamp(int32_t x, int32_t limit) { return esptgpt_min(esptgpt_max(x, -limit), limit); }

/* A sound model never overflows these; a forged one gets nonsense rather than undefined behaviour. */
ESPTGPT_INLINE int32_t esptgpt_add(int32_t a, int32_t b) { return (int32_t)((uint32_t)a + (uint32_t)b); }
ESPTGPT_INLINE int32_t esptgpt_mul(int32_t a, int32_t b) { return (int32_t)((uint32_t)a * (uint32_t)b); }

/* The high word of a product: one instruction on every chip, where a shift by a variable takes Xtensa two. */
ESPTGPT_INLINE int32_t esptgpt_high(int32_t a, int32_t b) { return (int32_t)((int64_t)a * b >> 32); }

/* Hides a value's history from the compiler, which would otherwise undo a faster way of computing with it. */
#if defined(__XTENSA__)
#define ESPTGPT_OPAQUE(value) __asm__("" : "+r"(value))
#else
#define ESPTGPT_OPAQUE(value) (void)0
#endif

ESPTGPT_INLINE int esptgpt_bit_length(uint32_t x) {
#if defined(__riscv) && !defined(__riscv_zbb) /* where the builtin would need a library */
    int length = 0;
    for (int step = 16; step; step >>= 1)
        if (x >> step) x >>= step, length += step;
    return length + (int)x;
#else
    return x ? 32 - __builtin_clz(x) : 0;
#endif
}

/* The right shift that leaves a magnitude at most `bits` long. */
ESPTGPT_INLINE int esptgpt_excess(uint32_t magnitude, int bits) {
    return esptgpt_max(esptgpt_bit_length(magnitude) - bits, 0);
}

/* A positive number, mantissa * 2^exponent, for the few per vector that need range. The mantissa has 16 bits. */
typedef struct {
    uint32_t mantissa;
    int32_t exponent;
} esptgpt_scale_t;

ESPTGPT_INLINE esptgpt_scale_t esptgpt_scale(uint32_t positive, int32_t exponent) {
    int spare = 32 - esptgpt_bit_length(positive);
    return (esptgpt_scale_t){positive << spare >> 16, exponent + 16 - spare};
}

ESPTGPT_INLINE esptgpt_scale_t esptgpt_scale_times(esptgpt_scale_t a, esptgpt_scale_t b) {
    return esptgpt_scale(a.mantissa * b.mantissa, a.exponent + b.exponent);
}

ESPTGPT_INLINE esptgpt_scale_t esptgpt_scale_over(esptgpt_scale_t a, esptgpt_scale_t b) {
    return esptgpt_scale((a.mantissa << 16) / b.mantissa, a.exponent - b.exponent - 16);
}

/* For a number below 2^31. */
ESPTGPT_INLINE int32_t esptgpt_scale_to_integer(esptgpt_scale_t a) {
    int32_t integer = (int32_t)(a.mantissa << 15 >> esptgpt_min(15 - a.exponent, 31));
    ESPTGPT_OPAQUE(integer); /* knowing it positive, GCC takes four instructions for esptgpt_high */
    return integer;
}

esptgpt_scale_t esptgpt_scale_plus(esptgpt_scale_t a, esptgpt_scale_t b);
esptgpt_scale_t esptgpt_scale_root(esptgpt_scale_t a);

/* x * 2^exponent, saturating at 2^30. */
int32_t esptgpt_shift(int32_t x, int32_t exponent);

/* 65535 * 2^(-octaves / 4096). */
uint32_t esptgpt_decay(uint32_t octaves);

/* 32767 * sin(2 pi phase / 2^32). */
int32_t esptgpt_sine(uint32_t phase);

#endif
