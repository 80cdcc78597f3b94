/* What the instructions of pie.inc do, as esp-dl's notes on the instruction set and Espressif's QEMU describe them. */
#include "modelled.h"

#define EACH(count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

typedef union {
    int8_t s8[16];
    int16_t s16[8];
    uint16_t u16[8];
    int32_t s32[4];
} vector_t;

static vector_t q[8];
static int64_t accx;      /* 40 bits */
static uint32_t qacc[16]; /* 20 bits each */

static inline int64_t saturate(int64_t x, int bits) {
    const int64_t most = ((int64_t)1 << (bits - 1)) - 1;
    return x > most ? most : x < -most - 1 ? -most - 1 : x;
}

/* The low bits of an address are dropped, without a fault. */
static inline void *step_over(cpu_t *cpu, int as, int step, uint32_t alignment) {
    const uint32_t address = cpu->a[as] & -alignment;
    cpu->a[as] += (uint32_t)step;
    return (void *)address;
}

void pie_load(cpu_t *cpu, int qu, int as, int step) {
    const int32_t *words = step_over(cpu, as, step, 16);
    EACH(4) q[qu].s32[i] = words[i];
}

void pie_load_by_register(cpu_t *cpu, int qu, int as, int ad) { pie_load(cpu, qu, as, (int)cpu->a[ad]); }

void pie_store(cpu_t *cpu, int qv, int as, int step) {
    int32_t *words = step_over(cpu, as, step, 16);
    EACH(4) words[i] = q[qv].s32[i];
}

void pie_load_accx(cpu_t *cpu, int as, int step) {
    const int32_t *words = step_over(cpu, as, step, 8);
    accx = (int64_t)((uint64_t)(int8_t)words[1] << 32 | (uint32_t)words[0]);
}

void pie_broadcast_byte(cpu_t *cpu, int qu, int as, int step) {
    const int8_t byte = *(int8_t *)step_over(cpu, as, step, 1);
    EACH(16) q[qu].s8[i] = byte;
}

void pie_zero_qacc(void) { EACH(16) qacc[i] = 0; }

void pie_vmulas_u8_qacc(cpu_t *cpu, int qx, int qy) {
    (void)cpu;
    EACH(16) {
        const uint32_t sum = qacc[i] + (uint8_t)q[qx].s8[i] * (uint8_t)q[qy].s8[i];
        qacc[i] = sum < 0xFFFFF ? sum : 0xFFFFF;
    }
}

/* Each half packs eight lanes into five words, the first lowest. */
void pie_read_qacc(cpu_t *cpu, int ar, int half, int word) {
    uint32_t bits = 0;
    EACH(8) {
        const int place = 20 * i - 32 * word;
        if (place > -20 && place < 32) bits |= place < 0 ? qacc[8 * half + i] >> -place : qacc[8 * half + i] << place;
    }
    cpu->a[ar] = bits;
}

void pie_zero_accx(void) { accx = 0; }

void pie_read_accx(cpu_t *cpu, int ar) { cpu->a[ar] = (uint32_t)accx; }

void pie_shift_accx(cpu_t *cpu, int au, int as) {
    accx >>= cpu->a[as] % 64;
    cpu->a[au] = (uint32_t)saturate(accx, 32);
}

void pie_set_lane(cpu_t *cpu, int qu, int as, int lane) { q[qu].s32[lane] = (int32_t)cpu->a[as]; }

void pie_get_lane(cpu_t *cpu, int qs, int au, int lane) { cpu->a[au] = (uint32_t)q[qs].s32[lane]; }

void pie_vsl_32(cpu_t *cpu, int qa, int qs) { EACH(4) q[qa].s32[i] = (int32_t)((uint32_t)q[qs].s32[i] << cpu->sar); }

void pie_vsr_32(cpu_t *cpu, int qa, int qs) { EACH(4) q[qa].s32[i] = q[qs].s32[i] >> cpu->sar; }

void pie_vunzip_8(cpu_t *cpu, int even, int odd) {
    (void)cpu;
    int8_t both[32];
    EACH(16) both[i] = q[even].s8[i], both[16 + i] = q[odd].s8[i];
    EACH(16) q[even].s8[i] = both[2 * i], q[odd].s8[i] = both[2 * i + 1];
}

#define LANEWISE(name, lanes, count, result) \
    void name(cpu_t *cpu, int qa, int qx, int qy) { \
        const uint32_t sar = cpu->sar; \
        (void)sar; \
        EACH(count) { \
            const int32_t x = q[qx].lanes[i], y = q[qy].lanes[i]; \
            q[qa].lanes[i] = result; \
        } \
    }

LANEWISE(pie_andq, s32, 4, x & y)
LANEWISE(pie_xorq, s32, 4, x ^ y)
LANEWISE(pie_vadds_s32, s32, 4, (int32_t)saturate((int64_t)x + y, 32))
LANEWISE(pie_vsubs_s32, s32, 4, (int32_t)saturate((int64_t)x - y, 32))
LANEWISE(pie_vmin_s32, s32, 4, x < y ? x : y)
LANEWISE(pie_vmax_s32, s32, 4, x > y ? x : y)
LANEWISE(pie_vmul_s8, s8, 16, (int8_t)(x * y >> sar))
LANEWISE(pie_vmul_u16, u16, 8, (uint16_t)((uint32_t)x * (uint32_t)y >> sar))

#define ACCUMULATING(name, lanes, count, sum_t) \
    void name(cpu_t *cpu, int qx, int qy) { \
        (void)cpu; \
        sum_t sum = 0; \
        EACH(count) sum += q[qx].lanes[i] * q[qy].lanes[i]; \
        accx = saturate(accx + sum, 40); \
    }

ACCUMULATING(pie_vmulas_s8, s8, 16, int32_t)
ACCUMULATING(pie_vmulas_s16, s16, 8, int64_t)
