/* Attention on the ESP32-S3's vector unit. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_PIE
#include "esptgpt_pie.h"

/* Keys lie [slot][channel]. Values lie [channel][slot], offset to be unsigned, and in each block of sixteen slots the
 * first eight are the low bytes of its half-words. */
void esptgpt_pie_remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value) {
    const uint32_t size = cache->size, slots = cache->slots;
    uint8_t *keys = (uint8_t *)cache->keys + slot * ESPTGPT_PAD(size, 4);
    uint8_t *values = (uint8_t *)cache->values + slot / 16 * 16 + slot % 8 * 2 + slot / 8 % 2;
    ESPTGPT_EACH(size, (keys += STEP, key += STEP, value += STEP),
                 (keys[I] = (uint8_t)key[I], *values = (uint8_t)(value[I] + 128), values += slots));
}

/* Slots whose keys start at the same place in a block, and the query moved to that place between zeros. */
typedef struct {
    const int8_t *keys, *query;
    const uint8_t *scales; /* or NULL */
    int32_t *scores;
    uint32_t count, blocks, key_step, slot_step;
} phase_t;

/* A key's blocks are in q0 to q3, and the query's in q4 to q7. Loading the last block steps to the next key. */
#define ONE_BLOCK(action, index, key, query) \
    ".if %[blocks] == " #index " + 1\n" action(key, query, "xp", "%[last_step]") \
    ".elseif %[blocks] > " #index "\n" action(key, query, "ip", "16") ".endif\n"
#define EACH_BLOCK(action) \
    ONE_BLOCK(action, 0, "q0", "q4") ONE_BLOCK(action, 1, "q1", "q5") ONE_BLOCK(action, 2, "q2", "q6") \
    ONE_BLOCK(action, 3, "q3", "q7")
#define LOAD(key, query, mode, step) \
    "ee.vld.128." mode " " key ", %[keys], " step "\n ee.vld.128.ip " query ", %[query], 16\n"
#define SCORE_AND_LOAD(key, query, mode, step) \
    "ee.vmulas.s8.accx.ld." mode " " key ", %[keys], " step ", " key ", " query "\n"
#define SCORE(key, query, mode, step) "ee.vmulas.s8.accx " key ", " query "\n"
#define KEEP_SCORE \
    "addx4 %[scores], %[slot_step], %[scores]\n rur.accx_0 %[sum]\n" \
    ".if %[scaled]\n l8ui %[scale], %[scales], 0\n add %[scales], %[scales], %[slot_step]\n" \
    "  mull %[sum], %[sum], %[scale]\n .endif\n" \
    "ee.zero.accx\n s32i %[sum], %[scores], 0\n"

ESPTGPT_INLINE void score_short_keys(phase_t phase, const int blocks, const bool scaled) {
    int32_t sum, scale, *scores = phase.scores - phase.slot_step;
    __asm__ volatile(EACH_BLOCK(LOAD) "ee.zero.accx\n"
                     "loopnez %[count], 1f\n" EACH_BLOCK(SCORE_AND_LOAD) KEEP_SCORE "1:\n" EACH_BLOCK(SCORE) KEEP_SCORE
                     : [keys] "+&r"(phase.keys), [query] "+&r"(phase.query), [scores] "+&r"(scores),
                       [scales] "+&r"(phase.scales), [sum] "=&r"(sum), [scale] "=&r"(scale)
                     : [count] "r"(phase.count - 1), [last_step] "r"(phase.key_step - BLOCK * (blocks - 1)),
                       [slot_step] "r"(phase.slot_step), [blocks] "i"(blocks), [scaled] "i"(scaled)
                     : "memory");
}

static void score_long_keys(phase_t phase) {
    for (uint32_t i = 0; i < phase.count; i++) {
        const int8_t *key = phase.keys + i * phase.key_step, *query = phase.query;
        int32_t sum;
        __asm__ volatile("ee.zero.accx\n ee.vld.128.ip q0, %[key], 16\n ee.vld.128.ip q1, %[query], 16\n"
                         "loop %[blocks], 1f\n"
                         "ee.vmulas.s8.accx.ld.ip q0, %[key], 16, q0, q1\n ee.vld.128.ip q1, %[query], 16\n"
                         "1: rur.accx_0 %[sum]"
                         : [key] "+&r"(key), [query] "+&r"(query), [sum] "=r"(sum)
                         : [blocks] "r"(phase.blocks)
                         : "memory");
        phase.scores[i * phase.slot_step] = phase.scales ? sum * phase.scales[i * phase.slot_step] : sum;
    }
}

ESPTGPT_INLINE void score_phase(phase_t phase, const bool scaled) {
    if (phase.blocks == 1) score_short_keys(phase, 1, scaled);
    else if (phase.blocks == 2) score_short_keys(phase, 2, scaled);
    else if (phase.blocks == 3) score_short_keys(phase, 3, scaled);
    else if (phase.blocks == 4) score_short_keys(phase, 4, scaled);
    else score_long_keys(phase);
}

/* `words` of the query, behind `offset` words of zeros and before more. */
ESPTGPT_INLINE void move_query(uint32_t *moved, const uint32_t *query, uint32_t words, uint32_t offset) {
    __asm__ volatile("ee.zero.q q0\n ee.vst.128.ip q0, %0, 0\n ee.vst.128.ip q0, %1, 0"
                     :
                     : "r"(moved), "r"(moved + offset + words - 1) /* a vector store ignores the low four bits */
                     : "memory");
    moved += offset;
    do *moved++ = esptgpt_word(query++);
    while (--words);
}

/* Keys that are not whole blocks start at two or four different places in one, by turns. */
ESPTGPT_INLINE void score(const esptgpt_head_t *head, const uint32_t size) {
    const uint32_t turns = size % 8 ? 4 : size % 16 ? 2 : 1, filled = head->filled;
    int8_t *query = head->prepared, *moved = narrow_codes(query, head->query, size);
    for (uint32_t slot = 0; slot < turns && slot < filled; slot++) {
        const uint32_t offset = slot * size % BLOCK;
        if (offset) move_query((uint32_t *)moved, (const uint32_t *)query, size / 4, offset / 4);
        phase_t phase = {.keys = (const int8_t *)head->cache.keys + slot * size, .query = offset ? moved : query,
                         .scores = head->scores + slot, .count = (filled - slot - 1) / turns + 1,
                         .blocks = ESPTGPT_PAD(offset + size, BLOCK) / BLOCK, .key_step = size * turns,
                         .slot_step = turns};
        if (head->key_scales) {
            phase.scales = head->key_scales + slot;
            score_phase(phase, true);
        } else {
            score_phase(phase, false);
        }
    }
}

ESPTGPT_INLINE int32_t best_of(const int32_t *scores, uint32_t quartets) {
    __asm__ volatile("ee.vld.128.ip q0, %[scores], 0\n"
                     "ee.vld.128.ip q1, %[scores], 16\n ee.vld.128.ip q2, %[scores], 16\n"
                     "loopnez %[pairs], 1f\n"
                     "ee.vmax.s32.ld.incp q1, %[scores], q0, q0, q1\n"
                     "ee.vmax.s32.ld.incp q2, %[scores], q0, q0, q2\n 1:"
                     : [scores] "+&r"(scores)
                     : [pairs] "r"((quartets - 1) / 2)
                     : "memory");
    __asm__ volatile("ee.vmax.s32 q0, q0, q1");
    if (quartets % 2 == 0) __asm__ volatile("ee.vmax.s32 q0, q0, q2");
    return REDUCE(q0, esptgpt_max);
}

/* The vector unit works out four addresses in the table at once, but cannot fetch from them. */
ESPTGPT_INLINE void look_up(int16_t *weights, const int32_t *scores, uint32_t quartets, int32_t shift,
                            const bool down) {
    uint32_t first, second, third, fourth;
    __asm__ volatile("ssr %[shift]\n ee.vld.128.ip q0, %[scores], 16\n"
                     "loop %[quartets], 1f\n"
                     "ee.vsubs.s32.ld.incp q0, %[scores], q1, q5, q0\n ee.vmin.s32 q1, q1, q6\n"
                     ".if %[down]\n ee.vsr.32 q1, q1\n .else\n ee.vsl.32 q1, q1\n .endif\n"
                     "ee.vadds.s32 q2, q1, q7\n ee.vadds.s32 q1, q1, q2\n"
                     "ee.movi.32.a q1, %0, 0\n ee.movi.32.a q1, %1, 1\n"
                     "ee.movi.32.a q1, %2, 2\n ee.movi.32.a q1, %3, 3\n"
                     "l16ui %0, %0, 0\n l16ui %1, %1, 0\n l16ui %2, %2, 0\n l16ui %3, %3, 0\n"
                     "s16i %0, %[weights], 0\n s16i %1, %[weights], 2\n"
                     "s16i %2, %[weights], 4\n s16i %3, %[weights], 6\n"
                     "addi %[weights], %[weights], 8\n 1:"
                     : "=&r"(first), "=&r"(second), "=&r"(third), "=&r"(fourth), [scores] "+&r"(scores),
                       [weights] "+&r"(weights)
                     : [quartets] "r"(quartets), [shift] "r"(down ? shift : -shift), [down] "i"(down)
                     : "memory");
}

/* The weights of esptgpt_weigh. Finding those that are zero would cost as much as it saves. */
ESPTGPT_INLINE void weigh(const esptgpt_head_t *head) {
    const uint32_t filled = head->filled, quartets = ESPTGPT_PAD(filled, 4) / 4;
    const int32_t shift = head->shift;
    int32_t *scores = head->scores;
    int16_t *last_block = head->weights + (filled - 1) / 16 * 16;
    scores[filled] = scores[filled + 1] = scores[filled + 2] = -(1 << 30); /* far below any real one */
    BROADCAST(q5, best_of(scores, quartets));
    BROADCAST(q6, head->decay_reach >> 4 << (shift + 4));
    BROADCAST(q7, head->decay);
    __asm__ volatile("ee.zero.q q1\n ee.vst.128.ip q1, %0, 16\n ee.vst.128.ip q1, %0, 16"
                     : "+r"(last_block)
                     :
                     : "memory");
    if (shift >= 0) look_up(head->weights, scores, quartets, shift, true);
    else look_up(head->weights, scores, quartets, shift, false);
}

ESPTGPT_INLINE uint32_t mix(const esptgpt_head_t *head, int32_t *mixed) {
    const uint32_t blocks = ESPTGPT_PAD(head->filled, 16) / 16;
    const uint8_t *values = head->cache.values, *value;
    const int16_t *weight = head->weights;
    uint32_t total, sum, channels = head->cache.size;
    BROADCAST(q6, 0x00010001);
    BROADCAST(q7, 0x00FF00FF);
    __asm__ volatile("ee.zero.accx\n ee.vld.128.ip q0, %[weight], 16\n loop %[blocks], 1f\n"
                     "ee.vmulas.s16.accx.ld.ip q0, %[weight], 16, q0, q6\n"
                     "ee.vmulas.s16.accx.ld.ip q0, %[weight], 16, q0, q6\n"
                     "1: rur.accx_0 %[total]"
                     : [weight] "+&r"(weight), [total] "=r"(total)
                     : [blocks] "r"(blocks)
                     : "memory");
    __asm__ volatile("ssai 8\n"
                     "1: mov %[value], %[values]\n mov %[weight], %[weights]\n ee.zero.accx\n"
                     "ee.vld.128.ip q0, %[value], 16\n ee.vld.128.ip q3, %[weight], 16\n"
                     "loop %[blocks], 2f\n"
                     "ee.andq q1, q0, q7\n"
                     "ee.vmul.u16.ld.incp q4, %[weight], q2, q0, q6\n"
                     "ee.vmulas.s16.accx.ld.ip q0, %[value], 16, q1, q3\n"
                     "ee.vmulas.s16.accx.ld.ip q3, %[weight], 16, q2, q4\n"
                     "2: add %[values], %[values], %[slots]\n rur.accx_0 %[sum]\n addi %[channels], %[channels], -1\n"
                     "sub %[sum], %[sum], %[offset]\n s32i %[sum], %[mixed], 0\n addi %[mixed], %[mixed], 4\n"
                     "bnez %[channels], 1b"
                     : [values] "+&r"(values), [mixed] "+&r"(mixed), [channels] "+&r"(channels), [value] "=&r"(value),
                       [weight] "=&r"(weight), [sum] "=&r"(sum)
                     : [weights] "r"(head->weights), [blocks] "r"(blocks), [slots] "r"(head->cache.slots),
                       [offset] "r"(128 * total)
                     : "memory");
    return total;
}

uint32_t esptgpt_pie_attend(const esptgpt_head_t *head, int32_t *mixed) {
    const uint32_t size = ESPTGPT_PAD(head->cache.size, 4);
    if (size == 8) score(head, 8); /* small heads are many, so their setting up counts */
    else score(head, size);
    weigh(head);
    return mix(head, mixed);
}

#endif
