/* The element-by-element steps between the matrices. */
#include "esptgpt_state.h"

enum { RESIDUAL_LIMIT = 1 << 28 };

uint32_t esptgpt_peak(const int32_t *values, uint32_t count) {
    int32_t low = 0, high = 0;
    ESPTGPT_EACH(count, values += STEP, (low = esptgpt_min(low, values[I]), high = esptgpt_max(high, values[I])));
    return esptgpt_most((uint32_t)high, -(uint32_t)low);
}

static void centre(int32_t *values, uint32_t count) {
    int32_t sum = 0, *value = values;
    ESPTGPT_EACH(count, value += STEP, sum += value[I]);
    const int32_t mean = sum / (int32_t)count;
    ESPTGPT_EACH(count, values += STEP, values[I] -= mean);
}

/* The root of the mean square plus epsilon, in the residual stream's units, of values shifted down from it. */
static esptgpt_scale_t spread(const esptgpt_state_t *state, const int32_t *values, int shift) {
    uint32_t high = 0, low = 0, square; /* two sums, which cannot overflow */
    ESPTGPT_EACH(state->width, values += STEP,
                 (square = (uint32_t)esptgpt_mul(values[I], values[I]), high += square >> 16, low += square));
    low -= high << 16;
    if (!(high | low)) return esptgpt_scale_root(state->epsilon);
    esptgpt_scale_t sum = high >> 15 ? esptgpt_scale(high + (low >> 16), 16) : esptgpt_scale((high << 16) + low, 0);
    esptgpt_scale_t mean = esptgpt_scale_over(sum, esptgpt_scale(state->width, -2 * shift));
    return esptgpt_scale_root(esptgpt_scale_plus(mean, state->epsilon));
}

esptgpt_scale_t esptgpt_normalize(const esptgpt_state_t *state, const esptgpt_norm_t *norm, const int32_t *residual,
                                  int32_t *normal) {
    const uint32_t width = state->width;
    const int shift = esptgpt_excess(ESPTGPT_TWIN(state->kernels, peak)(residual, width), 15);
    int32_t *value = normal;
    ESPTGPT_EACH(width, (value += STEP, residual += STEP), value[I] = residual[I] >> shift);
    if (state->layer_norm) centre(normal, width);

    esptgpt_scale_t root = spread(state, normal, shift);
    esptgpt_scale_t unit = esptgpt_scale_over(esptgpt_scale(1, shift + norm->gain_exponent), root);
    const int16_t *gain = norm->gain, *bias = norm->bias;
    if (!bias) {
        ESPTGPT_EACH(width, (normal += STEP, gain += STEP), normal[I] = esptgpt_mul(normal[I], gain[I]));
        return unit;
    }

    /* In that unit the bias is bias * root.mantissa * 2^lead. The smaller term gives way, and both leave headroom. */
    const int32_t lead = norm->bias_exponent + root.exponent - shift - norm->gain_exponent;
    const int32_t gain_shift = esptgpt_max(lead, 0) + 1, bias_shift = esptgpt_min(gain_shift - lead, 31);
    const int32_t mantissa = (int32_t)root.mantissa, down = esptgpt_min(gain_shift, 31);
    for (uint32_t i = 0; i < width; i++)
        normal[i] = (esptgpt_mul(normal[i], gain[i]) >> down) + (bias[i] * mantissa >> bias_shift);
    unit.exponent += gain_shift;
    return unit;
}

/* A quarter of GELU or SiLU. */
ESPTGPT_INLINE int32_t follow(const esptgpt_line_t *line_at_zero, int32_t x) {
    const int32_t eighths = esptgpt_max(x >> (ESPTGPT_FRACTION - 3), -ESPTGPT_CURVE_LINES / 2);
    const esptgpt_line_t *line = line_at_zero + esptgpt_min(eighths, ESPTGPT_CURVE_LINES / 2 - 1);
    return esptgpt_add(line->offset, esptgpt_high(line->slope, x));
}

ESPTGPT_INLINE int32_t squared(int32_t x) { return x * x; }

esptgpt_scale_t esptgpt_activate(const esptgpt_state_t *state, int32_t *values) {
    const uint32_t count = state->hidden;
    int32_t *value = values, high = 0;
    if (state->activation == ESPTGPT_RELU) {
        ESPTGPT_EACH(count, value += STEP, value[I] = esptgpt_max(value[I], 0));
        return esptgpt_scale(1, -ESPTGPT_FRACTION);
    }
    if (state->activation == ESPTGPT_RELU2) {
        ESPTGPT_EACH(count, value += STEP, high = esptgpt_max(high, value[I]));
        const int shift = esptgpt_excess((uint32_t)high, 15);
        ESPTGPT_EACH(count, values += STEP, values[I] = squared(esptgpt_max(values[I], 0) >> shift));
        return esptgpt_scale(1, 2 * (shift - ESPTGPT_FRACTION));
    }
    const esptgpt_line_t *line_at_zero = state->curve + ESPTGPT_CURVE_LINES / 2;
    ESPTGPT_EACH(count, value += STEP, high = esptgpt_max(high, value[I] = follow(line_at_zero, value[I])));
    if (state->activation != ESPTGPT_SWIGLU) return esptgpt_scale(1, 2 - ESPTGPT_FRACTION);

    /* The gates are stretched to fill a word. No gate is as low as -2^13, so the highest says by how much. */
    const int32_t *gated = values + count;
    const int spare = 18 - esptgpt_excess((uint32_t)high, 13);
    int32_t stretch = 1 << spare;
    ESPTGPT_OPAQUE(stretch);
    ESPTGPT_EACH(count, (values += STEP, gated += STEP),
                 values[I] = esptgpt_high(esptgpt_mul(values[I], stretch), gated[I]));
    return esptgpt_scale(1, 34 - spare - 2 * ESPTGPT_FRACTION);
}

/* Returns what one code stands for. */
esptgpt_scale_t esptgpt_quantize(const esptgpt_state_t *state, const int32_t *values, uint32_t count,
                                 esptgpt_scale_t unit, int16_t *codes) {
    /* At least so much that the multiplier fits. */
    const uint32_t peak = esptgpt_most(ESPTGPT_TWIN(state->kernels, peak)(values, count), 512);
    const esptgpt_scale_t ratio = esptgpt_scale_over(esptgpt_scale(ESPTGPT_CODE_MAX, 33), esptgpt_scale(peak, 0));
    const int32_t multiplier = esptgpt_scale_to_integer(ratio);
    ESPTGPT_EACH(count, (codes += STEP, values += STEP),
                 codes[I] = (int16_t)((esptgpt_high(values[I], multiplier) + 1) >> 1));
    for (uint32_t padding = -count % 32; padding; padding--) *codes++ = 0;
    return esptgpt_scale_over(unit, esptgpt_scale((uint32_t)multiplier, -33));
}

void esptgpt_accumulate(int32_t *residual, const int32_t *values, uint32_t count) {
    ESPTGPT_EACH(count, (residual += STEP, values += STEP),
                 residual[I] = esptgpt_clamp(esptgpt_add(residual[I], values[I]), RESIDUAL_LIMIT));
}
