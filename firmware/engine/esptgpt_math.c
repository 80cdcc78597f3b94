#include "esptgpt_math.h"

esptgpt_scale_t esptgpt_scale_plus(esptgpt_scale_t a, esptgpt_scale_t b) {
    int32_t top = esptgpt_max(a.exponent, b.exponent);
    uint32_t first = a.mantissa >> esptgpt_min(top - a.exponent, 16);
    uint32_t second = b.mantissa >> esptgpt_min(top - b.exponent, 16);
    return esptgpt_scale(first + second, top);
}

esptgpt_scale_t esptgpt_scale_root(esptgpt_scale_t a) {
    int widen = 16 - (a.exponent & 1); /* leaves an even exponent */
    uint32_t square = a.mantissa << widen, root = 40000;
    for (int step = 0; step < 3; step++) root = (root + square / root) >> 1; /* Newton's method */
    return esptgpt_scale(root, (a.exponent - widen) / 2);
}

int32_t esptgpt_shift(int32_t x, int32_t exponent) {
    if (exponent <= 0) return x >> esptgpt_min(-exponent, 31);
    exponent = esptgpt_min(exponent, 30);
    return esptgpt_clamp(x, 1 << (30 - exponent)) * (1 << exponent);
}

uint32_t esptgpt_decay(uint32_t octaves) {
    if (octaves >= 16 << 12) return 0;
    uint32_t x = octaves & 4095; /* a cubic through 2^-x on [0, 1], good to 1e-4 */
    uint32_t slope = 45340 - ((15159 - (2586 * x >> 12)) * x >> 12);
    return (65535 - (slope * x >> 12)) >> (octaves >> 12);
}

int32_t esptgpt_sine(uint32_t phase) {
    int32_t x = (int32_t)(phase >> 15 & 0xFFFF); /* 32768 is a quarter turn */
    x = esptgpt_min(x, 65536 - x);
    int32_t square = x * x >> 15;
    int32_t series = 51472 - ((21165 - ((2603 - (142 * square >> 15)) * square >> 15)) * square >> 15);
    int32_t sine = esptgpt_min(series * x >> 15, 32767);
    return phase >> 31 ? -sine : sine;
}
