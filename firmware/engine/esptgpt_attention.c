/* Attention over a ring of INT8 keys and values. A lane's work holds the query, the key and the value, in that order.
 * The model's maker has scaled their rows: key and value count codes, and a query times a key's code counts
 * steps of the decay table. */
#include "esptgpt_state.h"

typedef struct {
    const esptgpt_state_t *state;
    const esptgpt_layer_t *layer;
    int32_t *queries;
    uint32_t filled;
} job_t;

enum { TURNED_FRACTION = 12, MIXED_FRACTION = 10 };

void esptgpt_set_turns(const esptgpt_state_t *state, const esptgpt_lane_t *lane, uint32_t position) {
    for (uint32_t pair = 0; pair < state->head_size / 2; pair++) {
        uint32_t phase = position * state->rotary_rates[pair]; /* wraps at whole turns, so it never drifts */
        lane->turns[2 * pair] = (int16_t)esptgpt_sine(phase + (1u << 30));
        lane->turns[2 * pair + 1] = (int16_t)esptgpt_sine(phase);
    }
}

/* Turns queries and keys, and leaves them TURNED_FRACTION bits of fraction. */
static void rotate(const esptgpt_state_t *state, const int16_t *turns, int32_t *values, uint32_t heads) {
    const uint32_t size = state->head_size, shift = ESPTGPT_FRACTION - TURNED_FRACTION;
    if (!state->rotary_rates) {
        ESPTGPT_EACH(heads * size, values += STEP, values[I] >>= shift);
        return;
    }
    for (uint32_t channel = 0; channel < size; channel += 2) {
        const int32_t cosine = turns[channel] * (1 << (17 - shift)), sine = turns[channel + 1] * (1 << (17 - shift));
        int32_t *pair = values + channel;
        for (uint32_t left = heads; left; left--, pair += size) {
            const int32_t x = pair[0], y = pair[1];
            pair[0] = esptgpt_high(x, cosine) - esptgpt_high(y, sine);
            pair[1] = esptgpt_high(x, sine) + esptgpt_high(y, cosine) + 1; /* each product was rounded down */
        }
    }
}

static esptgpt_cache_t cache_of(const esptgpt_state_t *state, const esptgpt_layer_t *layer, uint32_t kv_head) {
    uint32_t offset = kv_head * esptgpt_cache_bytes(state, layer);
    return (esptgpt_cache_t){layer->keys + offset, layer->values + offset, ESPTGPT_PAD(layer->window, 16),
                             state->head_size};
}

ESPTGPT_INLINE int32_t nearest_code(int32_t x, int fraction) {
    return esptgpt_clamp(esptgpt_add(x, 1 << fraction >> 1) >> fraction, ESPTGPT_CODE_MAX);
}

/* Stretches a key to fill the codes, and returns the sixteenths by which that must be undone. */
static uint8_t stretch_key(int32_t *key, uint32_t size) {
    const uint32_t sixteenth = ESPTGPT_CODE_MAX << (TURNED_FRACTION - 4); /* of the largest code */
    const uint32_t scale = esptgpt_least(esptgpt_peak(key, size) / sixteenth + 1, 32);
    const int32_t stretch = (int32_t)((16 << 26) / scale);
    ESPTGPT_EACH(size, key += STEP, key[I] = esptgpt_mul(esptgpt_high(key[I], stretch), 64));
    return (uint8_t)scale;
}

void esptgpt_remember(esptgpt_state_t *state, const esptgpt_layer_t *layer, const esptgpt_lane_t *lane,
                      uint32_t position) {
    const uint32_t size = state->head_size, kv_width = state->kv_heads * size;
    int32_t *keys = lane->work + state->heads * size, *values = keys + kv_width, *key = keys, *value = values;
    rotate(state, lane->turns, lane->work, state->heads + state->kv_heads);
    const uint32_t slot = position % layer->window;
    for (uint32_t kv_head = 0; layer->key_scales && kv_head < state->kv_heads; kv_head++)
        layer->key_scales[kv_head * ESPTGPT_PAD(layer->window, 16) + slot] = stretch_key(keys + kv_head * size, size);
    ESPTGPT_EACH(kv_width, key += STEP, key[I] = nearest_code(key[I], TURNED_FRACTION));
    ESPTGPT_EACH(kv_width, value += STEP, value[I] = nearest_code(value[I], ESPTGPT_FRACTION));
    for (uint32_t kv_head = 0; kv_head < state->kv_heads; kv_head++) {
        esptgpt_cache_t cache = cache_of(state, layer, kv_head);
        state->kernels->remember(&cache, slot, keys + kv_head * size, values + kv_head * size);
    }
}

/* With a power of two as the step, a shift turns scores into steps of the decay table; returns that shift. */
static int32_t quantize_query(const int32_t *query, uint32_t size, int16_t *codes) {
    const int excess = esptgpt_excess(esptgpt_peak(query, size), 7);
    const int shift = esptgpt_min(esptgpt_max(excess, TURNED_FRACTION - 8), TURNED_FRACTION + 4);
    ESPTGPT_EACH(size, (codes += STEP, query += STEP), codes[I] = (int16_t)nearest_code(query[I], shift));
    return TURNED_FRACTION - shift;
}

static void attend_half(void *argument, int half) {
    const job_t *job = argument;
    const esptgpt_state_t *state = job->state;
    const esptgpt_scratch_t *scratch = &state->scratch[half == 1];
    const uint32_t size = state->head_size, middle = state->heads / 2, sharing = state->heads / state->kv_heads;
    const uint8_t *key_scales = job->layer->key_scales;
    esptgpt_head_t head = {cache_of(state, job->layer, 0), job->filled, scratch->query, 0, key_scales, state->decay,
                           state->decay_reach, scratch->scores, scratch->weights, scratch->runs, scratch->prepared};
    for (uint32_t i = half == 1 ? middle : 0; i < (half == 0 ? middle : state->heads); i++) {
        int32_t *mixed = job->queries + i * size; /* a head's result takes the place of its query */
        head.cache = cache_of(state, job->layer, i / sharing);
        head.shift = quantize_query(mixed, size, scratch->query);
        if (key_scales) {
            head.key_scales = key_scales + i / sharing * head.cache.slots;
            head.shift += 4;
        }
        const uint32_t total = state->kernels->attend(&head, mixed);
        int32_t reciprocal = (int32_t)(UINT32_MAX / total << MIXED_FRACTION); /* the best slot alone weighs 4095 */
        ESPTGPT_OPAQUE(reciprocal);
        ESPTGPT_EACH(size, mixed += STEP, mixed[I] = esptgpt_high(mixed[I], reciprocal));
    }
}

esptgpt_scale_t esptgpt_attend(esptgpt_state_t *state, const esptgpt_layer_t *layer, const esptgpt_lane_t *lane,
                               uint32_t position) {
    job_t job = {state, layer, lane->work, esptgpt_least(position, layer->window - 1) + 1};
    if (layer->cache_in_psram) state->psram_bytes += 2 * state->kv_heads * state->head_size * job.filled;
    esptgpt_run(state, attend_half, &job);
    return esptgpt_scale(1, -MIXED_FRACTION);
}
