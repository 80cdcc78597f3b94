/* Multiplying by a matrix: walking its parts, sharing its rows between the cores, and scaling the sums. */
#include "esptgpt_state.h"

/* Weights that all the lanes use in turn; few enough to stay in the smallest chip's cache meanwhile. */
enum { BLOCK_BYTES = 8192 };

typedef struct {
    const esptgpt_state_t *state;
    const esptgpt_matrix_t *matrix;
    const esptgpt_lane_t *lanes;
    uint32_t lane_count;
} job_t;

static void count_read(esptgpt_state_t *state, const esptgpt_part_t *part, uint32_t bytes) {
    if (part->memory == ESPTGPT_FLASH) state->flash_bytes += bytes;
    if (part->memory == ESPTGPT_PSRAM) state->psram_bytes += bytes;
}

/* Of the cache lines that these bytes lie in, those after the one that `*end` was left in. */
static uint32_t new_line_bytes(uint32_t offset, uint32_t bytes, uint32_t *end) {
    uint32_t start = esptgpt_most(offset / ESPTGPT_CACHE_LINE * ESPTGPT_CACHE_LINE, *end);
    *end = ESPTGPT_PAD(offset + bytes, ESPTGPT_CACHE_LINE);
    return *end - start;
}

static void count_reads(esptgpt_state_t *state, const job_t *job) {
    const esptgpt_matrix_t *matrix = job->matrix;
    const uint32_t line_bytes = 4 * matrix->stride;
    if ((uintptr_t)matrix->scales - (uintptr_t)state->header < state->header->front_bytes)
        state->flash_bytes += ESPTGPT_PAD(matrix->rows * (matrix->bias ? 6 : 2), ESPTGPT_CACHE_LINE);
    for (uint32_t p = 0, first = 0; p < 2; first += matrix->parts[p++].lines) {
        const esptgpt_part_t *part = &matrix->parts[p];
        if (part->memory < ESPTGPT_PSRAM) continue;
        uint32_t end = 0;
        if (!matrix->by_column) count_read(state, part, new_line_bytes(0, part->lines * line_bytes, &end));
        for (uint32_t line = 0; matrix->by_column && line < part->lines; line++) {
            int32_t used = 0;
            for (uint32_t lane = 0; lane < job->lane_count; lane++)
                used |= ((const int16_t *)job->lanes[lane].input)[first + line];
            if (used) count_read(state, part, new_line_bytes(line * line_bytes, line_bytes, &end));
        }
    }
}

void esptgpt_look_up(esptgpt_state_t *state, const esptgpt_matrix_t *table, uint32_t row, int32_t *values) {
    const bool later = row >= table->parts[0].lines;
    const esptgpt_part_t *part = &table->parts[later];
    const uint32_t offset = (later ? row - table->parts[0].lines : row) * table->stride, bits = table->bits;
    const int32_t exponent = table->exponent + state->header->residual_exponent + ESPTGPT_FRACTION;
    const int32_t scale = esptgpt_clamp(esptgpt_shift(table->scales[row], esptgpt_max(exponent, 0)), 1 << 23);
    const int32_t shift = esptgpt_min(esptgpt_max(-exponent, 0), 31);
    for (uint32_t column = 0; column < table->columns; column++) {
        uint32_t word = esptgpt_signed_word(part->words + offset + column * bits / 32, bits);
        values[column] = esptgpt_weight(word, column * bits % 32, bits) * scale >> shift;
    }
    uint32_t end = 0;
    count_read(state, part, new_line_bytes(4 * offset, 4 * table->stride, &end));
}

void esptgpt_set_input(esptgpt_state_t *state, const esptgpt_matrix_t *matrix, esptgpt_lane_t *lane,
                       esptgpt_scale_t unit) {
    int16_t *codes = matrix->by_column ? lane->input : state->codes;
    lane->step = esptgpt_quantize(state, lane->work, matrix->columns, unit, codes);
    if (!matrix->by_column) state->kernels->prepare(lane->input, state->codes, matrix->columns, matrix->bits);
}

static uint32_t block_lines(const job_t *job, const esptgpt_part_t *part) {
    bool streamed = job->lane_count > 1 && part->memory >= ESPTGPT_PSRAM;
    return streamed ? ESPTGPT_PAD(BLOCK_BYTES / 4 / job->matrix->stride + 1, 4) : part->lines;
}

static void sum_rows(const job_t *job, uint32_t first_row, uint32_t end_row) {
    const esptgpt_matrix_t *matrix = job->matrix;
    esptgpt_rows_t rows = {NULL, 0, matrix->stride, matrix->columns, matrix->bits, matrix->shift};
    for (uint32_t row = first_row; row < end_row; row += rows.count) {
        const bool later = row >= matrix->parts[0].lines;
        const esptgpt_part_t *part = &matrix->parts[later];
        const uint32_t line = later ? row - matrix->parts[0].lines : row;
        rows.words = part->words + line * matrix->stride;
        rows.count = esptgpt_least(esptgpt_least(end_row - row, part->lines - line), block_lines(job, part));
        for (const esptgpt_lane_t *lane = job->lanes; lane < job->lanes + job->lane_count; lane++)
            job->state->kernels->multiply(&rows, lane->input, lane->work + row);
    }
}

static void sum_columns(const job_t *job, uint32_t first_row, uint32_t end_row) {
    const esptgpt_matrix_t *matrix = job->matrix;
    const esptgpt_lane_t *lane, *end = job->lanes + job->lane_count;
    for (lane = job->lanes; lane < end; lane++) __builtin_memset(lane->work + first_row, 0, 4 * (end_row - first_row));
    for (uint32_t column = 0, count; column < matrix->columns; column += count) {
        const bool later = column >= matrix->parts[0].lines;
        const esptgpt_part_t *part = &matrix->parts[later];
        const uint32_t line = later ? column - matrix->parts[0].lines : column;
        count = esptgpt_least(part->lines - line, block_lines(job, part));
        for (lane = job->lanes; lane < end; lane++)
            esptgpt_add_columns(job->state->kernels, matrix, part->words + line * matrix->stride,
                                (const int16_t *)lane->input + column, count, first_row, end_row, lane->work);
    }
    const uint32_t shift = matrix->shift;
    for (lane = job->lanes; lane < end; lane++) {
        int32_t *sums = lane->work + first_row;
        ESPTGPT_EACH(end_row - first_row, sums += STEP, sums[I] >>= shift);
    }
}

/* From 16-bit sums to fixed-point. */
static void scale_sums(const esptgpt_matrix_t *matrix, const esptgpt_lane_t *lane, uint32_t first_row, uint32_t count) {
    esptgpt_scale_t factor = lane->step;
    factor.exponent += matrix->exponent + matrix->shift + ESPTGPT_FRACTION + 32;
    const int32_t excess = esptgpt_max(factor.exponent - 15, 0); /* rare, and slow: the sums may have to saturate */
    factor.exponent -= excess;
    const int32_t multiplier = esptgpt_scale_to_integer(factor);
    const int16_t *scales = matrix->scales + first_row;
    int32_t *const sums = lane->work + first_row, *sum = sums;
    ESPTGPT_EACH(count, (sum += STEP, scales += STEP),
                 sum[I] = esptgpt_high(esptgpt_mul(sum[I], scales[I]), multiplier));
    if (excess)
        for (uint32_t i = 0; i < count; i++) sums[i] = esptgpt_shift(sums[i], excess);
    if (matrix->bias) {
        const int32_t *bias = matrix->bias + first_row;
        sum = sums;
        ESPTGPT_EACH(count, (sum += STEP, bias += STEP), sum[I] = esptgpt_add(sum[I], bias[I]));
    }
}

static void project_half(void *argument, int half) {
    const job_t *job = argument;
    const esptgpt_matrix_t *matrix = job->matrix;
    /* Where it can, each core gets whole cache lines of a column. */
    const uint32_t grain = !matrix->by_column ? 8 : matrix->rows >= 128 ? 64 : 16;
    const uint32_t middle = (matrix->rows + grain - 1) / (2 * grain) * grain;
    const uint32_t first_row = half == 1 ? middle : 0, end_row = half == 0 ? middle : matrix->rows;
    (matrix->by_column ? sum_columns : sum_rows)(job, first_row, end_row);
    for (uint32_t lane = 0; lane < job->lane_count; lane++)
        scale_sums(matrix, &job->lanes[lane], first_row, end_row - first_row);
}

void esptgpt_project(esptgpt_state_t *state, const esptgpt_matrix_t *matrix, const esptgpt_lane_t *lanes,
                     uint32_t lane_count) {
    job_t job = {state, matrix, lanes, lane_count};
    count_reads(state, &job);
    esptgpt_run(state, project_half, &job);
}
