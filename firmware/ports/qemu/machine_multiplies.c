/* The upper halves of products, for multiplies.inc. */
#include "modelled.h"

static inline uint32_t upper_half(uint32_t x, uint32_t y) {
    uint32_t x_low = x & 0xFFFF, x_high = x >> 16, y_low = y & 0xFFFF, y_high = y >> 16;
    uint32_t first = x_high * y_low + (x_low * y_low >> 16), second = x_low * y_high + (first & 0xFFFF);
    return x_high * y_high + (first >> 16) + (second >> 16);
}

void model_muluh(cpu_t *cpu, int ar, int as, int at) { cpu->a[ar] = upper_half(cpu->a[as], cpu->a[at]); }

void model_mulsh(cpu_t *cpu, int ar, int as, int at) {
    uint32_t x = cpu->a[as], y = cpu->a[at];
    cpu->a[ar] = upper_half(x, y) - (x >> 31 ? y : 0) - (y >> 31 ? x : 0);
}
