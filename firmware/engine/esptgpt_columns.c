/* A matrix stored by column, after a ReLU: the columns whose input is zero, which is most, are never read. */
#include "esptgpt_state.h"

/* Two sums share each 32-bit accumulator, and 32 * 15 * 127 just fits in 16 bits. */
enum { GROUP = 32 };

typedef struct {
    const uint32_t *words;
    uint32_t code;
} column_t;

static void add_nibbles(const column_t *group, uint32_t count, uint32_t total, uint32_t word, uint32_t end_word,
                        int32_t *sums) {
    const uint32_t mask = 0x000F000F, offset = 8 * total;
    for (sums += 8 * word; word < end_word; word++, sums += 8) {
        uint32_t pairs[4] = {0};
        const column_t *column = group;
        for (uint32_t left = count; left; left--, column++) {
            uint32_t weights = esptgpt_word(column->words + word), code = column->code;
            pairs[0] += (weights & mask) * code;
            pairs[1] += (weights >> 4 & mask) * code;
            pairs[2] += (weights >> 8 & mask) * code;
            pairs[3] += (weights >> 12 & mask) * code;
        }
        ESPTGPT_UNROLL
        for (int i = 0; i < 4; i++) {
            sums[i] += (int32_t)((pairs[i] & 0xFFFF) - offset);
            sums[i + 4] += (int32_t)((pairs[i] >> 16) - offset);
        }
    }
}

static void add_bytes(const column_t *group, uint32_t count, uint32_t total, uint32_t word, uint32_t end_word,
                      int32_t *sums) {
    for (sums += 4 * word; word < end_word; word++, sums += 4) {
        uint32_t rows[4] = {0};
        const column_t *column = group;
        for (uint32_t left = count; left; left--, column++) {
            uint32_t weights = esptgpt_word(column->words + word), code = column->code;
            ESPTGPT_UNROLL
            for (int i = 0; i < 4; i++) rows[i] += (weights >> 8 * i & 255) * code;
        }
        ESPTGPT_UNROLL
        for (int i = 0; i < 4; i++) sums[i] += (int32_t)(rows[i] - 128 * total);
    }
}

/* Every weight of such a matrix is offset to be unsigned. Rows are summed to the end of their word. */
void esptgpt_add_columns(const esptgpt_matrix_t *matrix, const uint32_t *words, const int16_t *codes, uint32_t columns,
                         uint32_t first_row, uint32_t end_row, int32_t *sums) {
    const uint32_t per_word = 32 / matrix->bits, stride = matrix->stride;
    for (const int16_t *code = codes, *end = codes + columns; code < end;) {
        column_t group[GROUP];
        uint32_t count = 0, total = 0;
        for (; code < end; code++) {
            if (!*code) continue;
            if (count == GROUP) break;
            group[count++] = (column_t){words + (uint32_t)(code - codes) * stride, (uint32_t)*code};
            total += (uint32_t)*code;
        }
        if (count)
            (matrix->bits == 4 ? add_nibbles : add_bytes)(group, count, total, first_row / per_word,
                                                          (end_row + per_word - 1) / per_word, sums);
    }
}
