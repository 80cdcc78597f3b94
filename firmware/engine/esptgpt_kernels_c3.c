/* For 32-bit RISC-V, as in the ESP32-C3: no vector unit, but many registers and a quick multiplier. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_PACKED

/* Makes the compiler finish with a value here, rather than reorder a whole loop and run out of registers. */
#define SETTLE(value) __asm__ volatile("" : "+r"(value) : : "memory")

/* For 32 columns of nibbles. (a + b 2^16) (y + x 2^16) has a x + b y in its upper half, so one multiply does two
 * weights, and the sums of a block just fit. `start` cancels the offsets, and keeps the lower half from borrowing. */
typedef struct {
    uint32_t start;
    uint32_t pairs[4][4];
} block_t;

static void prepare_nibbles(block_t *block, const int16_t *codes, uint32_t columns) {
    for (const int16_t *end = codes + columns; codes < end; codes += 32, block++) {
        uint32_t total = 0;
        ESPTGPT_UNROLLED(i, 16) {
            const int16_t *code = codes + i / 4 * 8 + i % 4;
            total += block->pairs[i / 4][i % 4] = ((uint32_t)code[0] << 16) + (uint32_t)code[4];
        }
        block->start = 0x8000 - total * 0x00080008;
    }
}

/* For bytes, the codes follow the start of every row's sum, which cancels the offsets. */
static void prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    if (bits == 4) {
        prepare_nibbles(prepared, codes, columns);
        return;
    }
    int32_t *start = prepared, total = 0;
    esptgpt_portable_prepare(start + 1, codes, columns, bits);
    for (uint32_t column = 0; column < columns; column += 2) total += codes[column];
    *start = -128 * total;
}

/* Several rows at a time share the loads of the codes. */
ESPTGPT_INLINE void sum_nibbles(const esptgpt_rows_t *rows, const uint32_t *words, const block_t *block, int32_t *sums,
                                const int count) {
    const uint32_t stride = rows->stride, *end = words + stride, *row[4];
    int32_t totals[4] = {0};
    ESPTGPT_UNROLLED(r, count) row[r] = words + r * stride;
    do {
        uint32_t packed[4];
        ESPTGPT_UNROLLED(r, count) packed[r] = block->start;
        ESPTGPT_UNROLLED(word, 4) {
            uint32_t pairs[4];
            ESPTGPT_UNROLLED(i, 4) pairs[i] = block->pairs[word][i];
            ESPTGPT_UNROLLED(r, count) {
                const uint32_t weights = row[r][word] ^ 0x80008000;
                ESPTGPT_UNROLLED(i, 4) packed[r] += (weights >> 4 * i & 0x000F000F) * pairs[i];
                if (r % 2 || count == 1) SETTLE(packed[r]);
            }
            ESPTGPT_UNROLLED(r, count) SETTLE(packed[r]);
        }
        ESPTGPT_UNROLLED(r, count) totals[r] += (int32_t)packed[r] >> 16, row[r] += 4;
        block++;
    } while (row[0] != end);
    ESPTGPT_UNROLLED(r, count) sums[r] = totals[r] >> rows->shift;
}

/* A product of bytes leaves no room for a second. */
ESPTGPT_INLINE void sum_bytes(const esptgpt_rows_t *rows, const uint32_t *words, const int32_t *start, int32_t *sums,
                              const int count) {
    const int16_t *codes = (const int16_t *)(start + 1);
    const int8_t *row[8], *end = (const int8_t *)(words + rows->stride);
    int32_t totals[8];
    ESPTGPT_UNROLLED(r, count) row[r] = (const int8_t *)(words + r * rows->stride), totals[r] = *start;
    do {
        ESPTGPT_UNROLLED(i, 16) {
            const int32_t code = codes[i];
            ESPTGPT_UNROLLED(r, count) totals[r] += (i % 2 ? row[r][i] : (uint8_t)row[r][i]) * code;
            ESPTGPT_UNROLLED(r, count) SETTLE(totals[r]);
        }
        ESPTGPT_UNROLLED(r, count) row[r] += 16;
        codes += 16;
    } while (row[0] != end);
    ESPTGPT_UNROLLED(r, count) sums[r] = totals[r] >> rows->shift;
}

#define IN_GROUPS(sum, count) \
    for (; end - sums >= count; sums += count, words += count * rows.stride) sum(&rows, words, prepared, sums, count)

static void multiply(const esptgpt_rows_t *given, const void *prepared, int32_t *sums) {
    const esptgpt_rows_t rows = *given;
    const uint32_t *words = rows.words;
    const int32_t *end = sums + rows.count;
    if (rows.bits == 4) {
        IN_GROUPS(sum_nibbles, 4);
        IN_GROUPS(sum_nibbles, 1);
    } else {
        IN_GROUPS(sum_bytes, 8);
        IN_GROUPS(sum_bytes, 1);
    }
}

/* Keys and values lie [slot][channel]. */
static void remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value) {
    const uint32_t size = cache->size, offset = slot * ESPTGPT_PAD(size, 4);
    int8_t *keys = (int8_t *)cache->keys + offset, *values = (int8_t *)cache->values + offset;
    ESPTGPT_EACH(size, (keys += STEP, values += STEP, key += STEP, value += STEP),
                 (keys[I] = (int8_t)key[I], values[I] = (int8_t)value[I]));
}

/* Adds `count` channels to the scores, with their part of the query in registers, and gives the best so far. */
ESPTGPT_INLINE int32_t score(const esptgpt_head_t *head, uint32_t first, const int count, const bool adding) {
    const uint32_t stride = ESPTGPT_PAD(head->cache.size, 4);
    const int8_t *key = (const int8_t *)head->cache.keys + first;
    int32_t query[16], best = INT32_MIN, *scores = head->scores, *const end = scores + head->filled;
    ESPTGPT_UNROLLED(i, count) query[i] = head->query[first + i];
    do {
        int32_t sum = adding ? *scores : 0;
        ESPTGPT_UNROLLED(i, count) {
            sum += key[i] * query[i];
            if (i % 4 == 3) SETTLE(sum);
        }
        *scores++ = sum;
        key += stride;
        if (__builtin_expect(sum > best, 0)) {
            best = sum;
            SETTLE(best);
        }
    } while (scores != end);
    return best;
}

ESPTGPT_INLINE void mix(const esptgpt_head_t *head, uint32_t first, const int count, int32_t *mixed) {
    const uint32_t size = head->cache.size, stride = ESPTGPT_PAD(size, 4);
    int32_t sums[16];
    ESPTGPT_UNROLLED(i, count) sums[i] = 0;
    for (const esptgpt_run_t *run = head->runs; run->eights; run++) {
        const int8_t *value = (const int8_t *)head->cache.values + run->first_slot * stride + first;
        const int16_t *weights = head->weights + run->first_slot, *const end = weights + 8 * run->eights;
        do {
            const int32_t weight = *weights++;
            if (__builtin_expect(weight != 0, 1)) ESPTGPT_UNROLLED(i, count) {
                sums[i] += value[i] * weight;
                if (i % 4 == 3) SETTLE(sums[i]);
            }
            value += stride;
        } while (weights != end);
    }
    ESPTGPT_UNROLLED(i, count) if (i < count - 3 || first + i < size) mixed[first + i] = sums[i];
}

#define IN_CHUNKS(action) \
    for (uint32_t first = 0, left; (left = ESPTGPT_PAD(head->cache.size, 4) - first);) { \
        if (left >= 16) action(16), first += 16; \
        else if (left >= 8) action(8), first += 8; \
        else action(4), first += 4; \
    }

static uint32_t attend(const esptgpt_head_t *head, int32_t *mixed) {
    int32_t best = 0;
#define SCORE(count) best = first ? score(head, first, count, true) : score(head, 0, count, false)
    IN_CHUNKS(SCORE)
    const uint32_t total = esptgpt_weigh(head, best, 0, 0);
#define MIX(count) mix(head, first, count, mixed)
    IN_CHUNKS(MIX)
    return total;
}

const esptgpt_kernels_t esptgpt_packed_kernels = {"packed", prepare, multiply, remember, attend};

#endif
