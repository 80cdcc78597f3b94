/* Attention over a ring of INT8 keys and values. A lane's work holds the query, the key and the value, in that order.
 * The model's maker has scaled their rows: key and value count half-codes, and a query times a key's code counts
 * steps of the decay table. */
#include "esptgpt_state.h"

typedef struct {
    const esptgpt_state_t *state;
    const esptgpt_layer_t *layer;
    int32_t *queries;
    uint32_t filled;
} job_t;

enum { MIXED_FRACTION = 23 };

void esptgpt_set_turns(const esptgpt_state_t *state, const esptgpt_lane_t *lane, uint32_t position) {
    for (uint32_t pair = 0; pair < state->head_size / 2; pair++) {
        uint32_t phase = position * state->rotary_rates[pair]; /* wraps at whole turns, so it never drifts */
        lane->turns[2 * pair] = (int16_t)esptgpt_sine(phase + (1u << 30));
        lane->turns[2 * pair + 1] = (int16_t)esptgpt_sine(phase);
    }
}

ESPTGPT_INLINE int32_t narrow(int32_t x) { return esptgpt_min(esptgpt_max(x >> 8, INT16_MIN), INT16_MAX); }

/* Brings queries and keys to 16 bits, of which 8 are the fraction, and turns them. */
static void rotate(const esptgpt_state_t *state, const int16_t *turns, int32_t *values, uint32_t heads) {
    const uint32_t size = state->head_size;
    if (!state->rotary_rates) {
        ESPTGPT_EACH(heads * size, values += STEP, values[I] = narrow(values[I]));
        return;
    }
    for (uint32_t channel = 0; channel < size; channel += 2) {
        const int32_t cosine = turns[channel], sine = turns[channel + 1];
        int32_t *pair = values + channel;
        for (uint32_t left = heads; left; left--, pair += size) {
            int32_t x = narrow(pair[0]), y = narrow(pair[1]);
            pair[0] = (x * cosine - y * sine) >> 15;
            pair[1] = (x * sine + y * cosine) >> 15;
        }
    }
}

static esptgpt_cache_t cache_of(const esptgpt_state_t *state, const esptgpt_layer_t *layer, uint32_t kv_head) {
    uint32_t offset = kv_head * esptgpt_cache_bytes(state, layer);
    return (esptgpt_cache_t){layer->keys + offset, layer->values + offset, ESPTGPT_PAD(layer->window, 16),
                             state->head_size};
}

/* Stretches a key to fill the codes, and returns the sixteenths by which that must be undone. */
static uint8_t stretch_key(int32_t *key, uint32_t size) {
    const uint32_t sixteenth = ESPTGPT_CODE_MAX << 3; /* of the largest key, which has 7 bits of fraction */
    const uint32_t scale = esptgpt_least(esptgpt_peak(key, size) / sixteenth + 1, 32);
    const int32_t stretch = (int32_t)((16 << 14) / scale);
    ESPTGPT_EACH(size, key += STEP, key[I] = key[I] * stretch >> 14);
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
    ESPTGPT_EACH(kv_width, key += STEP, key[I] = esptgpt_clamp((key[I] + (1 << 6)) >> 7, ESPTGPT_CODE_MAX));
    ESPTGPT_EACH(kv_width, value += STEP,
                 value[I] = esptgpt_clamp(esptgpt_add(value[I], 1 << 14) >> 15, ESPTGPT_CODE_MAX));
    for (uint32_t kv_head = 0; kv_head < state->kv_heads; kv_head++) {
        esptgpt_cache_t cache = cache_of(state, layer, kv_head);
        state->kernels->remember(&cache, slot, keys + kv_head * size, values + kv_head * size);
    }
}

/* With a power of two as the step, a shift turns scores into steps of the decay table; returns that shift. */
static uint32_t quantize_query(const int32_t *query, uint32_t size, int16_t *codes) {
    const int shift = esptgpt_min(esptgpt_excess(esptgpt_peak(query, size), 7), 8);
    const int32_t half = 1 << shift >> 1;
    ESPTGPT_EACH(size, (codes += STEP, query += STEP),
                 codes[I] = (int16_t)esptgpt_clamp((query[I] + half) >> shift, ESPTGPT_CODE_MAX));
    return (uint32_t)(8 - shift);
}

static void attend_half(void *argument, int half) {
    const job_t *job = argument;
    const esptgpt_state_t *state = job->state;
    const esptgpt_scratch_t *scratch = &state->scratch[half == 1];
    const uint32_t size = state->head_size, middle = state->heads / 2, sharing = state->heads / state->kv_heads;
    esptgpt_head_t head = {.filled = job->filled, .query = scratch->query, .decay = state->decay,
                           .scores = scratch->scores, .weights = scratch->weights, .prepared = scratch->prepared};
    for (uint32_t i = half == 1 ? middle : 0; i < (half == 0 ? middle : state->heads); i++) {
        int32_t *mixed = job->queries + i * size; /* a head's result takes the place of its query */
        head.cache = cache_of(state, job->layer, i / sharing);
        head.shift = quantize_query(mixed, size, scratch->query);
        if (job->layer->key_scales) {
            head.key_scales = job->layer->key_scales + i / sharing * head.cache.slots;
            head.shift += 4;
        }
        const uint32_t total = state->kernels->attend(&head, mixed);
        const int shift = esptgpt_excess(total, 13);
        const int32_t reciprocal = (int32_t)((1u << MIXED_FRACTION) / (total >> shift));
        ESPTGPT_EACH(size, mixed += STEP, mixed[I] = esptgpt_mul(mixed[I] >> shift, reciprocal));
    }
}

esptgpt_scale_t esptgpt_attend(esptgpt_state_t *state, const esptgpt_layer_t *layer, const esptgpt_lane_t *lane,
                               uint32_t position) {
    job_t job = {state, layer, lane->work, esptgpt_least(position, layer->window - 1) + 1};
    if (layer->cache_in_psram) state->psram_bytes += 2 * state->kv_heads * state->head_size * job.filled;
    esptgpt_run(state, attend_half, &job);
    return esptgpt_scale(1, -MIXED_FRACTION);
}
