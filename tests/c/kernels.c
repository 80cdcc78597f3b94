/* Compares the build's fastest kernels with the portable ones, on seeded cases of awkward sizes and extreme values. */
#include <string.h>

#include "esptgpt_kernels.h"
#include "machine.h"

#define ALIGNED __attribute__((aligned(16)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MOST_COLUMNS = 16384, MOST_ROWS = 19, MOST_SLOTS = 4096, MOST_SIZE = 256, CACHE_BYTES = 80 * MOST_SIZE };
enum { UNTOUCHED = 0x5A5A5A5A, GUARD = 16 };
typedef enum { RANDOM, EXTREMES, ALL_LOWEST, ALL_HIGHEST, STYLES } style_t;

static const esptgpt_kernels_t *sets[2];
static uint32_t seed = 1, cases, failures;
static int16_t codes[MOST_COLUMNS + GUARD] ALIGNED;
static uint32_t prepared[ESPTGPT_PREPARED_BYTES(MOST_COLUMNS) / 4 + GUARD] ALIGNED;

static uint32_t below(uint32_t limit) { return ((seed = seed * 1664525 + 1013904223) >> 8) % limit; }

static int32_t draw(style_t style, int32_t lowest, int32_t highest) {
    if (style == RANDOM) return lowest + (int32_t)below((uint32_t)(highest - lowest + 1));
    return style == ALL_HIGHEST || (style == EXTREMES && below(256) < 128) ? highest : lowest;
}

static void draw_codes(style_t style, uint32_t count) {
    for (uint32_t i = 0; i < ESPTGPT_PAD(count, 32); i++) codes[i] = (int16_t)(i < count ? draw(style, -127, 127) : 0);
}

/* Leaves stale bytes in the first `bytes`, as an earlier use would, and a guard after them. */
static void soil(void *memory, uint32_t bytes) { memset(memory, UNTOUCHED & 255, bytes + 4 * GUARD); }

static bool guarded(const void *memory, uint32_t bytes) {
    const uint32_t *guard = (const uint32_t *)memory + bytes / 4;
    for (int i = 0; i < GUARD; i++)
        if (guard[i] != UNTOUCHED) return false;
    return true;
}

static bool equal(const void *first, const void *second, uint32_t words) {
    for (uint32_t i = 0; i < 4 * words; i++)
        if (((const char *)first)[i] != ((const char *)second)[i]) return false;
    return true;
}

static void expect(bool holds, const char *what, uint32_t first, uint32_t second) {
    cases++;
    if (holds) return;
    failures++;
    machine_report(what, first);
    machine_report("with", second);
    machine_print("\n");
}

static void check_multiply(uint32_t columns, uint32_t count, uint32_t bits, style_t weight_style, style_t code_style) {
    uint32_t *words = (uint32_t *)machine_words_only;
    const uint32_t stride = ESPTGPT_PAD(columns * bits, 128) / 32, per_word = 32 / bits;
    for (uint32_t i = 0; i < count * stride; i++) {
        uint32_t word = 0;
        for (uint32_t k = 0; k < per_word && i % stride * per_word + k < columns; k++) {
            int32_t weight = bits == 4 ? draw(weight_style, -8, 7) : draw(weight_style, -127, 127);
            word |= ((uint32_t)weight & ((1u << bits) - 1)) << k * bits;
        }
        words[i] = word ^ (bits == 4 ? ESPTGPT_OFFSETS_4 : ESPTGPT_OFFSETS_8);
    }
    draw_codes(code_style, columns);

    /* The model's maker picks a shift that leaves 16 bits. */
    const uint32_t shift = (uint32_t)esptgpt_excess(columns * 127 * (bits == 4 ? 8 : 127), 15);
    const esptgpt_rows_t rows = {words, count, stride, columns, bits, esptgpt_least(shift + below(2), 15)};
    static int32_t sums[2][MOST_ROWS + 1 + GUARD] ALIGNED;
    bool kept_within = true;
    for (int i = 0; i < 2; i++) {
        soil(prepared, ESPTGPT_PREPARED_BYTES(columns));
        soil(sums[i] + 1, 4 * count);
        sets[i]->prepare(prepared, codes, columns, bits);
        sets[i]->multiply(&rows, prepared, sums[i] + 1);
        kept_within &= guarded(prepared, ESPTGPT_PREPARED_BYTES(columns)) && guarded(sums[i] + 1, 4 * count);
    }
    const char *what = bits == 4 ? "4-bit columns" : "8-bit columns";
    expect(kept_within && equal(sums[0] + 1, sums[1] + 1, count), what, columns, count);
}

static void check_attend(uint32_t size, uint32_t filled, style_t cache_style, style_t query_style) {
    static uint32_t keys[2][CACHE_BYTES / 4 + GUARD] ALIGNED, values[2][CACHE_BYTES / 4 + GUARD] ALIGNED;
    static int32_t scores[MOST_SLOTS + 8 + GUARD] ALIGNED;
    static int32_t mixed[2][MOST_SIZE + GUARD], key[MOST_SIZE], value[MOST_SIZE];
    static int16_t weights[MOST_SLOTS + 2 * GUARD] ALIGNED, decay[ESPTGPT_DECAY_STEPS] ALIGNED;
    static esptgpt_run_t runs[MOST_SLOTS / 16 + 1];
    for (uint32_t i = 0; !decay[ESPTGPT_DECAY_STEPS - 2]; i++) decay[i] = (int16_t)(4095 - 5 * i);

    const uint32_t slots = ESPTGPT_PAD(filled, 16), bytes = slots * ESPTGPT_PAD(size, 4);
    esptgpt_cache_t caches[2];
    for (int i = 0; i < 2; i++) {
        soil(keys[i], bytes), soil(values[i], bytes);
        caches[i] = (esptgpt_cache_t){memset(keys[i], 0, bytes), memset(values[i], 0, bytes), slots, size};
    }
    /* An earlier text has left tokens beyond the filled slots, and the ring writes over some. */
    for (uint32_t slot = 0; slot < slots + 2; slot++) {
        for (uint32_t i = 0; i < size; i++)
            key[i] = draw(cache_style, -127, 127), value[i] = draw(cache_style, -127, 127);
        for (int i = 0; i < 2; i++) sets[i]->remember(&caches[i], slot % slots, key, value);
    }
    draw_codes(query_style, size);

    esptgpt_head_t head = {.filled = filled, .query = codes, .shift = 8 - (int32_t)below(below(2) ? 3 : 13),
                           .decay = decay, .decay_reach = ESPTGPT_DECAY_STEPS - 1, .scores = scores,
                           .weights = weights, .runs = runs, .prepared = prepared};
    static uint8_t key_scales[MOST_SLOTS] ALIGNED;
    if (below(256) < 128) {
        for (uint32_t slot = 0; slot < slots; slot++) key_scales[slot] = (uint8_t)draw(cache_style, 1, 32);
        head.key_scales = key_scales;
        head.shift += 4;
    }
    uint32_t totals[2];
    bool kept_within = true;
    for (int i = 0; i < 2; i++) {
        soil(scores, 4 * (slots + 8)), soil(weights, 2 * slots), soil(mixed[i], 4 * size);
        soil(prepared, ESPTGPT_PREPARED_BYTES(size));
        head.cache = caches[i];
        totals[i] = sets[i]->attend(&head, mixed[i]);
        kept_within &= guarded(scores, 4 * (slots + 8)) && guarded(weights, 2 * slots) && guarded(mixed[i], 4 * size) &&
                       guarded(prepared, ESPTGPT_PREPARED_BYTES(size)) && guarded(keys[i], bytes) &&
                       guarded(values[i], bytes);
    }
    expect(kept_within && totals[0] == totals[1] && equal(mixed[0], mixed[1], size), "head size", size, filled);
}

static void check_columns(uint32_t rows, uint32_t bits, style_t weight_style, style_t code_style) {
    static int32_t sums[2][MOST_SIZE + GUARD];
    uint32_t *words = (uint32_t *)machine_words_only;
    const uint32_t stride = ESPTGPT_PAD(rows * bits, 128) / 32, first_row = below(rows) / 16 * 16;
    const int32_t offset = 1 << (bits - 1);
    esptgpt_group_t group = {.bits = bits, .count = code_style == RANDOM ? 1 + below(ESPTGPT_GROUP) : ESPTGPT_GROUP};
    for (int i = 0; i < 2; i++) soil(sums[i], 4 * MOST_SIZE);
    for (uint32_t i = 0; i < group.count; i++, words += 2 * stride) {
        const int32_t code = draw(code_style, 1, 127);
        group.columns[i] = (esptgpt_column_t){(uint32_t)code, memset(words, 0, 4 * stride)};
        group.total += (uint32_t)code;
        for (uint32_t row = 0; row < rows; row++) {
            const int32_t weight = draw(weight_style, -offset, offset - 1);
            words[row * bits / 32] |= (uint32_t)(weight + offset) << row * bits % 32;
            sums[1][row] += row < first_row ? 0 : weight * code;
        }
    }
    ESPTGPT_TWIN(sets[0], add_group)(&group, first_row, rows, sums[0]);
    expect(equal(sums[0], sums[1], rows) && guarded(sums[0], 4 * ESPTGPT_PAD(rows, 16)), "rows by column", rows, bits);
}

static void check_peak(uint32_t count, style_t style) {
    static int32_t values[MOST_SIZE] ALIGNED;
    for (uint32_t i = 0; i < MOST_SIZE; i++) values[i] = i < count ? draw(style, -30000, 30000) * 65536 : INT32_MIN;
    expect(ESPTGPT_TWIN(sets[0], peak)(values, count) == esptgpt_peak(values, count), "peak", count, style);
}

int main(void) {
    static const uint16_t widths[] = {1, 7, 16, 17, 31, 32, 33, 48, 64, 65, 96, 100, 128, 129, 172, 256, 300};
    static const uint16_t sizes[] = {1, 2, 4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 52, 60, 64, 66, 128, MOST_SIZE};
    sets[0] = esptgpt_kernel_sets[0];
    sets[1] = &esptgpt_portable_kernels;
    for (uint32_t round = 0; round < STYLES * STYLES; round++) {
        const style_t first = round / STYLES, second = round % STYLES;
        const bool saturating = first >= ALL_LOWEST && second >= ALL_LOWEST;
        for (uint32_t bits = 4; bits <= 8; bits += 4) {
            for (uint32_t i = 0; i < COUNT(widths); i++)
                check_multiply(widths[i], 1 + below(MOST_ROWS), bits, first, second);
            for (int i = 0; i < 2; i++) check_columns(1 + below(100), bits, first, second);
            check_multiply(saturating ? MOST_COLUMNS : 1 + below(1500), 1 + below(2), bits, first, second);
        }
        for (uint32_t i = 0; i < COUNT(sizes); i++)
            check_attend(sizes[i], 1 + below(sizes[i] > 32 ? 20 : 80), first, second);
        check_peak(1 + round, RANDOM);
        check_peak(1 + below(MOST_SIZE), first);
        if (saturating) check_attend(4, MOST_SLOTS, first, second);
    }
    machine_print(sets[0]->name);
    machine_report("cases", cases);
    machine_report("failures", failures);
    return 0;
}
