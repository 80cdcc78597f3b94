/* Kernels for Xtensa's MAC16 unit, which adds a 16 x 16-bit product to one 40-bit sum in each instruction, and can
 * load its next operand in the same one. Weights are never unpacked: a half-word is multiplied as it stands, and again
 * under masks, by coefficients chosen so that the unwanted terms cancel. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_MAC16

/* Rows are multiplied this many columns at a time, by straight-line code that is entered part of the way in. */
enum { STRIP = 128 };

/* A strip's prepared form: the sum to start from, a coefficient for each weight, and the first four coefficients again,
 * which the end of one row loads for the start of the next. The first word is taken first, since its address is known
 * before the jump into the code; then the others, from last to second. */
typedef struct {
    int32_t start;
    int16_t coefficients[STRIP + 4];
} strip_t;

/* A half-word of nibbles is n0 + 16 n1 + 256 n2 + 4096 n3. It is multiplied by x3; then n2, n1 and 16 n0 alone, by what
 * brings each to 4096 times its own x. The last misses by n0 times the rounding of x3 / 16. In a strip those misses come
 * within 2048 of what they would be with every n0 at 7.5, so the final shift can remove them exactly. */
static void prepare_nibbles(strip_t *strip, const int16_t *codes, uint32_t words) {
    int16_t *coefficient = strip->coefficients;
    int32_t offsets = 0, tops = 0, sixteenths = 0;
    for (const int16_t *x = codes, *next = codes + 8 * words; next > codes; x = next -= 8, coefficient += 8) {
        ESPTGPT_UNROLL
        for (int half = 0; half < 2; half++, x += 4) {
            int32_t x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3];
            __asm__ volatile("" : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3) : : "memory"); /* or GCC works in 16 bits */
            const int32_t sixteenth = (x3 + 8) >> 4;
            coefficient[half] = (int16_t)x3;
            coefficient[2 + half] = (int16_t)(16 * x2 - x3);
            coefficient[4 + half] = (int16_t)(256 * x1 - x3);
            coefficient[6 + half] = (int16_t)(256 * x0 - sixteenth);
            offsets += x0 + x1 + x2;
            tops += x3;
            sixteenths += sixteenth;
            __asm__ volatile("" : "+r"(offsets), "+r"(tops), "+r"(sixteenths));
        }
    }
    strip->start = -8 * 4096 * offsets + 2048 - 15 * (tops - 16 * sixteenths) / 2;
}

/* A half-word of bytes is b0 + 256 b1. It is multiplied by x1; then b0 alone, by what brings it to 256 times x0. */
static void prepare_bytes(strip_t *strip, const int16_t *codes, uint32_t words) {
    int16_t *coefficient = strip->coefficients;
    int32_t offsets = 0;
    for (const int16_t *x = codes, *next = codes + 4 * words; next > codes; x = next -= 4, coefficient += 4) {
        int32_t x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3];
        __asm__("" : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3));
        coefficient[0] = (int16_t)x1;
        coefficient[1] = (int16_t)x3;
        coefficient[2] = (int16_t)(256 * x0 - x1);
        coefficient[3] = (int16_t)(256 * x2 - x3);
        offsets += x0 + x2;
    }
    strip->start = -128 * 256 * offsets;
}

ESPTGPT_INLINE uint32_t strip_words(uint32_t columns_left, uint32_t bits) {
    return (esptgpt_least(columns_left, STRIP) * bits + 31) / 32;
}

static void prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    strip_t *strip = prepared;
    for (uint32_t column = 0; column < columns; column += STRIP, strip++) {
        const uint32_t words = strip_words(columns - column, bits);
        (bits == 4 ? prepare_nibbles : prepare_bytes)(strip, codes + column, words);
        int16_t *again = strip->coefficients + words * (bits == 4 ? 8 : 4);
        ESPTGPT_UNROLL
        for (int i = 0; i < 4; i++) again[i] = strip->coefficients[i];
    }
}

/* Both halves of a register times the pair of coefficients in m, which is then loaded with the pair after next. */
#define PAIR(m, value) "mula.da.ll " m ", " value "\n mula.da.hh.ldinc " m ", %[x], " m ", " value "\n"

/* One word's products. The next word is loaded as soon as this one is spent, which hides the load's delay. */
#define NIBBLES(load_next) \
    PAIR("m0", "%[word]") "and %[t], %[word], %[high]\n" PAIR("m1", "%[t]") "and %[t], %[word], %[low]\n" \
    PAIR("m0", "%[t]") "slli %[t], %[word], 4\n" load_next "and %[t], %[t], %[low]\n" PAIR("m1", "%[t]")
#define BYTES(load_next) PAIR("m0", "%[word]") "and %[t], %[word], %[low]\n" load_next PAIR("m1", "%[t]")

/* Every instruction of the straight line takes three bytes, so that the entry can be computed. */
#define STRIP_OF_ROWS(products, most_words, instructions, finish) \
    __asm__ volatile("ssr %[t]\n ldinc m0, %[x]\n ldinc m1, %[x]\n movi %[t], 3f\n sub %[entry], %[t], %[entry]\n" \
                     "loop %[count], 1f\n l32i %[word], %[row], 0\n wsr %[start], acclo\n jx %[entry]\n" \
                     ".begin no-transform\n .set .Lword, " #most_words "\n .rept " #most_words " - 1\n" \
                     ".set .Lword, .Lword - 1\n" products("l32i %[word], %[row], 4 * .Lword\n") ".endr\n" \
                     "3:" products("") ".end no-transform\n" \
                     finish "sub %[x], %[x], %[rewind]\n add %[row], %[row], %[stride]\n" \
                     "addi %[sums], %[sums], 4\n 1:" \
                     : [word] "=&r"(word), [t] "+&r"(t), [x] "+&r"(x), [row] "+&r"(row), [sums] "+&r"(sums), \
                       [entry] "+&r"(entry), [count] "+&r"(count) \
                     : [start] "r"(strip->start), [low] "r"(low), [high] "r"(high), [rewind] "r"(rewind), \
                       [stride] "r"(stride) \
                     : "memory")

#define STORE "rsr %[t], acclo\n sra %[t], %[t]\n s32i %[t], %[sums], 0\n"
#define ADD "l32i %[word], %[sums], 0\n rsr %[t], acclo\n sra %[t], %[t]\n add %[t], %[t], %[word]\n s32i %[t], %[sums], 0\n"

#define DEFINE_STRIP(name, bits, products, most_words, instructions, finish) \
    static __attribute__((noinline)) void name(const esptgpt_rows_t *rows, const strip_t *strip, const uint32_t *row, \
                                               uint32_t words, uint32_t shift, int32_t *sums) { \
        const uint32_t low = bits == 4 ? 0x00F000F0 : 0x00FF00FF, high = 0x0F000F00; \
        const uint32_t rewind = words * 64 / bits, stride = 4 * rows->stride; \
        const int32_t *x = &strip->start; /* ldinc steps before it loads */ \
        uint32_t word, count = rows->count, t = shift + 16 - bits, entry = (words - 1) * instructions * 3; \
        STRIP_OF_ROWS(products, most_words, instructions, finish); \
    }

DEFINE_STRIP(store_nibbles, 4, NIBBLES, 16, 13, STORE)
DEFINE_STRIP(add_nibbles, 4, NIBBLES, 16, 13, ADD)
DEFINE_STRIP(store_bytes, 8, BYTES, 32, 6, STORE)
DEFINE_STRIP(add_bytes, 8, BYTES, 32, 6, ADD)

static void multiply(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums) {
    const uint32_t columns = rows->columns, bits = rows->bits, shift = rows->shift;
    const strip_t *strip = prepared;
    (bits == 4 ? store_nibbles : store_bytes)(rows, strip, rows->words, strip_words(columns, bits),
                                              columns <= STRIP ? shift : 0, sums);
    for (uint32_t column = STRIP; column < columns; column += STRIP)
        (bits == 4 ? add_nibbles : add_bytes)(rows, ++strip, rows->words + column * bits / 32,
                                              strip_words(columns - column, bits), 0, sums);
    if (columns > STRIP && shift) ESPTGPT_EACH(rows->count, sums += STEP, sums[I] >>= shift);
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
#define LOW_BYTES(m, offset) \
    "and %[t], %[word], %[low]\n l32i %[word], %[v], " offset "\n" \
    "mula.da.ll " m ", %[t]\n mula.da.hh.ldinc " m ", %[w], " m ", %[t]\n"

/* From a sum of zero, `eight` for each eight slots of each run, with v and w a word before their values and weights. */
#define EACH_RUN(start, eight) \
    "umul.aa.lh %[low], %[zero]\n mov %[run], %[runs]\n l16ui %[t], %[run], 2\n" \
    "1: l16ui %[w], %[run], 0\n addi %[run], %[run], 4\n addx2 %[v], %[w], %[values]\n addx2 %[w], %[w], %[weights]\n" \
    "ldinc m0, %[w]\n ldinc m1, %[w]\n" start "loop %[t], 2f\n" eight "2: l16ui %[t], %[run], 2\n bnez %[t], 1b\n"
#define MIX(instructions, result) \
    __asm__ volatile(instructions \
                     : [t] "=&r"(result), [word] "=&r"(word), [v] "=&r"(v), [w] "=&r"(w), [run] "=&r"(run) \
                     : [values] "r"(values - 2), [weights] "r"(weights - 2), [runs] "r"(runs), \
                       [low] "r"(0x00FF00FF), [zero] "r"(0) \
                     : "memory")

/* A pair of channels takes two passes: one over the whole half-words, which MAC16 loads by itself, and one over their
 * low bytes. The difference is the high bytes' sum. */
static uint32_t attend(const esptgpt_head_t *head, int32_t *mixed) {
    const uint32_t size = head->cache.size, slots = head->cache.slots;
    const int16_t *q = head->query;
    const uint32_t total = ESPTGPT_PAD(size, 4) == 8
                               ? esptgpt_weigh(head, score_short_keys(head), 8, 256 * 128 * (q[0] + q[2] + q[4] + q[6]))
                               : esptgpt_weigh(head, score_keys(head), 0, 0);
    const int16_t *values = head->cache.values, *weights = head->weights;
    const esptgpt_run_t *runs = head->runs;
    for (int32_t *end = mixed + size; mixed < end; mixed += 2, values += slots) {
        uint32_t whole, low, word, v, w, run;
        MIX(EACH_RUN("ldinc m2, %[v]\n", WHOLE_WORDS WHOLE_WORDS)
            "ssai 8\n rsr %[t], acclo\n rsr %[word], acchi\n src %[t], %[word], %[t]", whole);
        MIX(EACH_RUN("l32i %[word], %[v], 4\n", LOW_BYTES("m0", "8") LOW_BYTES("m1", "12") LOW_BYTES("m0", "16")
                     LOW_BYTES("m1", "20") "addi %[v], %[v], 16\n") "rsr %[t], acclo", low);
        mixed[0] = (int32_t)(low - 128 * total);
        if (mixed + 1 < end) mixed[1] = (int32_t)(whole - (low >> 8));
    }
    return total;
}

const esptgpt_kernels_t esptgpt_mac16_kernels = {"mac16", prepare, multiply, remember, attend};

#endif
