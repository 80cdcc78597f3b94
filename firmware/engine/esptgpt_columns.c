/* A matrix stored by column, after a ReLU: the columns whose input is zero, which is most, are never read. */
#include "esptgpt_state.h"

/* Two sums share each 32-bit accumulator, and ESPTGPT_GROUP * 15 * 127 just fits in 16 bits. */
static void add_nibbles(const esptgpt_group_t *group, uint32_t word, uint32_t end_word, int32_t *sums) {
    const uint32_t mask = 0x000F000F, count = group->count, offset = 8 * group->total;
    for (sums += 8 * word; word < end_word; word++, sums += 8) {
        uint32_t pairs[4] = {0};
        const esptgpt_column_t *column = group->columns;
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

static void add_bytes(const esptgpt_group_t *group, uint32_t word, uint32_t end_word, int32_t *sums) {
    const uint32_t count = group->count, offset = 128 * group->total;
    for (sums += 4 * word; word < end_word; word++, sums += 4) {
        uint32_t rows[4] = {0};
        const esptgpt_column_t *column = group->columns;
        for (uint32_t left = count; left; left--, column++) {
            uint32_t weights = esptgpt_word(column->words + word), code = column->code;
            ESPTGPT_UNROLL
            for (int i = 0; i < 4; i++) rows[i] += (weights >> 8 * i & 255) * code;
        }
        ESPTGPT_UNROLL
        for (int i = 0; i < 4; i++) sums[i] += (int32_t)(rows[i] - offset);
    }
}

void esptgpt_add_group(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums) {
    if (group->bits == 4) add_nibbles(group, first_row / 8, (end_row + 7) / 8, sums);
    else add_bytes(group, first_row / 4, (end_row + 3) / 4, sums);
}

void esptgpt_add_columns(const esptgpt_kernels_t *kernels, const esptgpt_matrix_t *matrix, const uint32_t *words,
                         const int16_t *codes, uint32_t columns, uint32_t first_row, uint32_t end_row, int32_t *sums) {
    const uint32_t stride = matrix->stride;
    esptgpt_group_t group;
    group.bits = matrix->bits;
    for (const int16_t *code = codes, *end = codes + columns; code < end;) {
        uint32_t count = 0, total = 0;
        for (; code < end; code++) {
            if (!*code) continue;
            if (count == ESPTGPT_GROUP) break;
            group.columns[count++] = (esptgpt_column_t){(uint32_t)*code, words + (uint32_t)(code - codes) * stride};
            total += (uint32_t)*code;
        }
        group.count = count;
        group.total = total;
        if (count) ESPTGPT_TWIN(kernels, add_group)(&group, first_row, end_row, sums);
    }
}
