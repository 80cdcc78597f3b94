/* Kernels for Xtensa's MAC16 unit, which adds a 16 x 16-bit product to one 40-bit sum in each instruction, and can
 * load its next operand in the same one. Weights are never unpacked: a half-word is multiplied as it stands, and again
 * under masks, by coefficients chosen so that the unwanted terms cancel. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_MAC16

/* Rows are multiplied this many columns at a time, by straight-line code that is entered part of the way in. */
enum { RUN = 128 };

/* A run's prepared form: the sum to start from, a coefficient for each weight, and the first four coefficients again,
 * which the end of one row loads for the start of the next. */
typedef struct {
    int32_t start;
    int16_t coefficients[RUN + 4];
} run_t;

/* A run's first word is taken first, since its address is known before the jump; then the rest from last to second. */
ESPTGPT_INLINE uint32_t word_at(uint32_t turn, uint32_t words) { return turn ? words - turn : 0; }

/* A half-word of nibbles is n0 + 16 n1 + 256 n2 + 4096 n3. It is multiplied by x3; then n2, n1 and 16 n0 alone, by what
 * brings each to 4096 times its own x. The last misses by n0 times the rounding of x3 / 16. Those misses span less than
 * 4096 in a run, so starting from their lower bound lets the final shift remove them exactly. */
static void prepare_nibbles(run_t *run, const int16_t *codes, uint32_t words) {
    int16_t *coefficient = run->coefficients;
    int32_t offsets = 0, misses = 0;
    for (uint32_t turn = 0; turn < words; turn++, coefficient += 8) {
        const int16_t *x = codes + 8 * word_at(turn, words);
        ESPTGPT_UNROLL
        for (int half = 0; half < 2; half++, x += 4) {
            const int32_t x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3], sixteenth = (x3 + 8) >> 4;
            coefficient[half] = (int16_t)x3;
            coefficient[2 + half] = (int16_t)(16 * x2 - x3);
            coefficient[4 + half] = (int16_t)(256 * x1 - x3);
            coefficient[6 + half] = (int16_t)(256 * x0 - sixteenth);
            offsets += x0 + x1 + x2;
            misses += esptgpt_min(x3 - 16 * sixteenth, 0);
        }
    }
    run->start = -8 * 4096 * offsets - 15 * misses;
}

/* A half-word of bytes is b0 + 256 b1. It is multiplied by x1; then b0 alone, by what brings it to 256 times x0. */
static void prepare_bytes(run_t *run, const int16_t *codes, uint32_t words) {
    int16_t *coefficient = run->coefficients;
    int32_t offsets = 0;
    for (uint32_t turn = 0; turn < words; turn++, coefficient += 4) {
        const int16_t *x = codes + 4 * word_at(turn, words);
        const int32_t x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3];
        coefficient[0] = (int16_t)x1;
        coefficient[1] = (int16_t)x3;
        coefficient[2] = (int16_t)(256 * x0 - x1);
        coefficient[3] = (int16_t)(256 * x2 - x3);
        offsets += x0 + x2;
    }
    run->start = -128 * 256 * offsets;
}

ESPTGPT_INLINE uint32_t run_words(uint32_t columns_left, uint32_t bits) {
    return (esptgpt_least(columns_left, RUN) * bits + 31) / 32;
}

static void prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    run_t *run = prepared;
    for (uint32_t column = 0; column < columns; column += RUN, run++) {
        const uint32_t words = run_words(columns - column, bits);
        (bits == 4 ? prepare_nibbles : prepare_bytes)(run, codes + column, words);
        int16_t *again = run->coefficients + words * (bits == 4 ? 8 : 4);
        ESPTGPT_UNROLL
        for (int i = 0; i < 4; i++) again[i] = run->coefficients[i];
    }
}

/* Both halves of a register times the pair of coefficients in m, which is then loaded with the pair after next. */
#define PAIR(m, value) "mula.da.ll " m ", " value "\n mula.da.hh.ldinc " m ", %[x], " m ", " value "\n"

/* One word's products. The next word is loaded as soon as this one is spent, which hides the load's delay. */
#define NIBBLES(load_next) \
    PAIR("m0", "%[word]") "and %[t], %[word], %[high]\n" PAIR("m1", "%[t]") "and %[t], %[word], %[low]\n" \
    PAIR("m0", "%[t]") "slli %[t], %[word], 4\n" load_next "and %[t], %[t], %[low]\n" PAIR("m1", "%[t]")
#define BYTES(load_next) PAIR("m0", "%[word]") "and %[t], %[word], %[low]\n" load_next PAIR("m1", "%[t]")

/* Every instruction between the labels 2 and 3 takes three bytes, so that the entry can be computed. */
#define RUN_OF_ROWS(products, most_words, instructions, finish) \
    __asm__ volatile("ssr %[t]\n ldinc m0, %[x]\n ldinc m1, %[x]\n movi %[t], 3f\n sub %[entry], %[t], %[entry]\n" \
                     "1: l32i %[word], %[row], 0\n wsr %[start], acclo\n jx %[entry]\n" \
                     ".begin no-transform\n .set .Lword, " #most_words "\n .rept " #most_words " - 1\n" \
                     ".set .Lword, .Lword - 1\n" products("l32i %[word], %[row], 4 * .Lword\n") ".endr\n" \
                     "3:" products("") ".end no-transform\n" \
                     finish "sub %[x], %[x], %[rewind]\n add %[row], %[row], %[stride]\n" \
                     "addi %[sums], %[sums], 4\n bne %[sums], %[end], 1b\n" \
                     : [word] "=&r"(word), [t] "+&r"(t), [x] "+&r"(x), [row] "+&r"(row), [sums] "+&r"(sums), \
                       [entry] "+&r"(entry) \
                     : [start] "r"(run->start), [low] "r"(low), [high] "r"(high), [rewind] "r"(rewind), \
                       [stride] "r"(stride), [end] "r"(end) \
                     : "memory")

#define STORE "rsr %[t], acclo\n sra %[t], %[t]\n s32i %[t], %[sums], 0\n"
#define ADD "l32i %[word], %[sums], 0\n rsr %[t], acclo\n sra %[t], %[t]\n add %[t], %[t], %[word]\n s32i %[t], %[sums], 0\n"

#define DEFINE_RUN(name, bits, products, most_words, instructions, finish) \
    static __attribute__((noinline)) void name(const esptgpt_rows_t *rows, const run_t *run, const uint32_t *row, \
                                               uint32_t words, uint32_t shift, int32_t *sums) { \
        const uint32_t low = bits == 4 ? 0x00F000F0 : 0x00FF00FF, high = 0x0F000F00; \
        const uint32_t rewind = words * 64 / bits, stride = 4 * rows->stride; \
        const int32_t *x = &run->start, *end = sums + rows->count; /* ldinc steps before it loads */ \
        uint32_t word, t = shift + 16 - bits, entry = (words - 1) * instructions * 3; \
        RUN_OF_ROWS(products, most_words, instructions, finish); \
    }

DEFINE_RUN(store_nibbles, 4, NIBBLES, 16, 13, STORE)
DEFINE_RUN(add_nibbles, 4, NIBBLES, 16, 13, ADD)
DEFINE_RUN(store_bytes, 8, BYTES, 32, 6, STORE)
DEFINE_RUN(add_bytes, 8, BYTES, 32, 6, ADD)

static void multiply(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums) {
    const uint32_t columns = rows->columns, bits = rows->bits, shift = rows->shift;
    const run_t *run = prepared;
    (bits == 4 ? store_nibbles : store_bytes)(rows, run, rows->words, run_words(columns, bits),
                                              columns <= RUN ? shift : 0, sums);
    for (uint32_t column = RUN; column < columns; column += RUN)
        (bits == 4 ? add_nibbles : add_bytes)(rows, ++run, rows->words + column * bits / 32,
                                              run_words(columns - column, bits), 0, sums);
    if (columns > RUN && shift) ESPTGPT_EACH(rows->count, sums += STEP, sums[I] >>= shift);
}

/* Keys lie [slot][channel], as the rows of an 8-bit matrix. Values lie [pair of channels][slot], a half-word each. */
static void remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value) {
    const uint32_t size = cache->size, slots = cache->slots;
    int16_t *keys = (int16_t *)cache->keys + slot * (ESPTGPT_PAD(size, 4) / 2), *values = (int16_t *)cache->values + slot;
    for (uint32_t left = size / 2; left; left--, key += 2, value += 2, values += slots) {
        *keys++ = (int16_t)(key[0] + 128 + 256 * key[1]);
        *values = (int16_t)(value[0] + 128 + 256 * value[1]);
    }
    if (size % 2) {
        *keys = (int16_t)(*key + 128);
        *values = (int16_t)(*value + 128);
    }
}

#define BOTH(coefficients, value) "mula.aa.ll " coefficients ", " value "\n mula.aa.hh " coefficients ", " value "\n"
#define SCORE(slot) \
    "mul.aa.ll %[q0], %[a]\n l32i %[b], %[keys], 8 * " #slot " + 4\n mula.aa.hh %[q0], %[a]\n" \
    "and %[t], %[a], %[low]\n l32i %[a], %[keys], 8 * " #slot " + 8\n" BOTH("%[q1]", "%[t]") BOTH("%[q2]", "%[b]") \
    "and %[t], %[b], %[low]\n" BOTH("%[q3]", "%[t]") \
    "rsr %[t], acclo\n s32i %[t], %[scores], 4 * " #slot "\n max %[best], %[best], %[t]\n"
#define SCORES(count, each, slots) \
    __asm__ volatile("l32i %[a], %[keys], 0\n loopnez %[t], 1f\n" each "addi %[keys], %[keys], 8 * " #slots "\n" \
                     "addi %[scores], %[scores], 4 * " #slots "\n 1:" \
                     : [a] "=&r"(a), [b] "=&r"(b), [t] "=&r"(t), [keys] "+&r"(keys), [scores] "+&r"(scores), \
                       [best] "+&r"(best) \
                     : "2"(count), [q0] "r"(q0), [q1] "r"(q1), [q2] "r"(q2), [q3] "r"(q3), [low] "r"(0x00FF00FF) \
                     : "memory")

ESPTGPT_INLINE uint32_t halves(int32_t low, int32_t high) { return (uint16_t)low | (uint32_t)high << 16; }

/* For heads of two words, whose coefficients stay in registers. The scores are 256 times too large, and offset. */
static __attribute__((noinline)) int32_t score_short_keys(const esptgpt_head_t *head) {
    const int16_t *q = head->query;
    const uint32_t q0 = halves(q[1], q[3]), q1 = halves(256 * q[0] - q[1], 256 * q[2] - q[3]);
    const uint32_t q2 = halves(q[5], q[7]), q3 = halves(256 * q[4] - q[5], 256 * q[6] - q[7]);
    const void *keys = head->cache.keys;
    int32_t *scores = head->scores, best = INT32_MIN;
    uint32_t a, b, t;
    SCORES(head->filled / 4, SCORE(0) SCORE(1) SCORE(2) SCORE(3), 4);
    SCORES(head->filled % 4, SCORE(0), 1);
    return best;
}

static int32_t score_keys(const esptgpt_head_t *head) {
    const uint32_t words = ESPTGPT_PAD(head->cache.size, 4) / 4;
    const esptgpt_rows_t keys = {head->cache.keys, head->filled, words, 4 * words, 8, 0};
    const int32_t *score = head->scores;
    int32_t best = INT32_MIN;
    prepare(head->prepared, head->query, keys.columns, 8);
    multiply(&keys, head->prepared, head->scores);
    ESPTGPT_EACH(head->filled, score += STEP, best = esptgpt_max(best, score[I]));
    return best;
}

#define WHOLE_WORDS \
    "mula.dd.ll.ldinc m3, %[v], m0, m2\n mula.dd.hh.ldinc m0, %[w], m0, m2\n" \
    "mula.dd.ll.ldinc m2, %[v], m1, m3\n mula.dd.hh.ldinc m1, %[w], m1, m3\n"
#define LOW_BYTES(m, word, offset) \
    "and %[t], %[" word "], %[low]\n l32i %[" word "], %[values], " offset "\n" \
    "mula.da.ll " m ", %[t]\n mula.da.hh.ldinc " m ", %[w], " m ", %[t]\n"

/* A pair of channels takes two passes, eight slots to a turn: one over the whole half-words, and one over their low
 * bytes. The difference is the high bytes' sum. */
ESPTGPT_INLINE void mix_pair(const int16_t *values, const int16_t *weights, uint32_t turns, uint32_t *low, int32_t *high) {
    const int16_t *v, *w;
    uint32_t a, t;
    __asm__ volatile("addi %[v], %[values], -4\n addi %[w], %[weights], -4\n"
                     "ldinc m0, %[w]\n ldinc m2, %[v]\n ldinc m1, %[w]\n umul.aa.ll %[zero], %[zero]\n"
                     "loop %[turns], 1f\n" WHOLE_WORDS WHOLE_WORDS "1:"
                     "addi %[w], %[weights], -4\n ldinc m0, %[w]\n ldinc m1, %[w]\n l32i %[a], %[values], 0\n"
                     "ssai 8\n rsr %[t], acclo\n rsr %[whole], acchi\n src %[whole], %[whole], %[t]\n"
                     "umul.aa.ll %[zero], %[zero]\n loop %[turns], 2f\n"
                     LOW_BYTES("m0", "a", "4") LOW_BYTES("m1", "a", "8") LOW_BYTES("m0", "a", "12")
                     LOW_BYTES("m1", "a", "16") "addi %[values], %[values], 16\n"
                     "2: rsr %[t], acclo\n"
                     : [v] "=&r"(v), [w] "=&r"(w), [a] "=&r"(a), [t] "=&r"(t), [whole] "=&r"(*high),
                       [values] "+&r"(values)
                     : [weights] "r"(weights), [turns] "r"(turns), [low] "r"(0x00FF00FF), [zero] "r"(0)
                     : "memory");
    *low = t;
    *high -= (int32_t)(t >> 8);
}

static uint32_t attend(const esptgpt_head_t *head, int32_t *mixed) {
    const uint32_t size = head->cache.size, slots = head->cache.slots, turns = (head->filled + 7) / 8;
    const int16_t *q = head->query;
    const uint32_t total = ESPTGPT_PAD(size, 4) == 8
                               ? esptgpt_weigh(head, score_short_keys(head), 8, 256 * 128 * (q[0] + q[2] + q[4] + q[6]))
                               : esptgpt_weigh(head, score_keys(head), 0, 0);
    const int16_t *values = head->cache.values, *weights = head->weights;
    for (uint32_t channel = 0; channel < size; channel += 2, values += slots) {
        uint32_t low;
        int32_t high;
        mix_pair(values, weights, turns, &low, &high);
        mixed[channel] = (int32_t)(low - 128 * total);
        if (channel + 1 < size) mixed[channel + 1] = high;
    }
    return total;
}

const esptgpt_kernels_t esptgpt_mac16_kernels = {"mac16", prepare, multiply, remember, attend};

#endif
