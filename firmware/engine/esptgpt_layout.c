/* Sharing out the caller's memory: the buffers first, then the weights that each token reads most. */
#include "esptgpt_state.h"

/* Fixed, whatever the size of a pointer, so that a plan made on the PC holds on the chip. */
enum { STATE_BYTES = 1280, LAYER_BYTES = 384, READ_AHEAD = 16, NO_LAYER = -1, NO_REGION = -1 };
typedef char state_fits[sizeof(esptgpt_state_t) <= STATE_BYTES && sizeof(esptgpt_layer_t) <= LAYER_BYTES ? 1 : -1];

/* Sets of memory kinds. */
enum {
    BYTE_SRAM = 1 << ESPTGPT_SRAM,
    WORD_SRAM = 1 << ESPTGPT_WORD_RAM,
    PSRAM = 1 << ESPTGPT_PSRAM,
};

typedef struct {
    esptgpt_region_t free[ESPTGPT_MAX_REGIONS];
    int32_t count, latest; /* regions, and the one that was last taken from */
    int32_t layer;         /* the one being placed */
    bool exhausted;
    esptgpt_observer_t *observer;
} arena_t;

static void add_region(arena_t *arena, const esptgpt_region_t *region) {
    size_t skip = -(uintptr_t)region->data % ESPTGPT_ALIGNMENT;
    bool usable = region->data && region->size >= skip + READ_AHEAD && region->kind <= ESPTGPT_PSRAM;
    esptgpt_region_t *free = &arena->free[arena->count++];
    if (usable) *free = (esptgpt_region_t){(uint8_t *)region->data + skip, region->size - skip - READ_AHEAD, region->kind};
}

static int32_t first_fit(const arena_t *arena, size_t bytes, unsigned kinds) {
    for (int32_t i = 0; i < arena->count; i++)
        if (kinds >> arena->free[i].kind & 1 && arena->free[i].size >= bytes) return i;
    return NO_REGION;
}

static size_t room(const arena_t *arena, unsigned kinds) {
    size_t bytes = 0;
    for (int32_t i = 0; i < arena->count; i++)
        if (kinds >> arena->free[i].kind & 1) bytes += arena->free[i].size;
    return bytes;
}

static void *take(arena_t *arena, int32_t region, const char *name, size_t bytes) {
    if (arena->observer) arena->observer(name, arena->layer, region, bytes);
    if (region == NO_REGION) return NULL;
    esptgpt_region_t *free = &arena->free[arena->latest = region];
    uint8_t *data = free->data;
    free->data = data + bytes;
    free->size -= bytes;
    return data;
}

/* Memory that the engine cannot do without. */
static void *buffer(arena_t *arena, const char *name, size_t bytes) {
    bytes = ESPTGPT_PAD(bytes, ESPTGPT_ALIGNMENT);
    int32_t region = first_fit(arena, bytes, BYTE_SRAM);
    if (region == NO_REGION) region = first_fit(arena, bytes, PSRAM);
    arena->exhausted |= region == NO_REGION;
    return take(arena, region, name, bytes);
}

/* A copy in SRAM of a small array, if there is room. */
static const void *keep(arena_t *arena, const void *array, size_t bytes) {
    if (!array) return NULL;
    size_t padded = ESPTGPT_PAD(bytes, ESPTGPT_ALIGNMENT);
    void *copy = take(arena, first_fit(arena, padded, BYTE_SRAM), "scales", padded);
    return copy ? __builtin_memcpy(copy, array, bytes) : array;
}

static void keep_scales(arena_t *arena, esptgpt_matrix_t *matrix) {
    matrix->scales = keep(arena, matrix->scales, matrix->rows * sizeof *matrix->scales);
    matrix->bias = keep(arena, matrix->bias, matrix->rows * sizeof *matrix->bias);
}

static void keep_norm(arena_t *arena, esptgpt_norm_t *norm, uint32_t width) {
    norm->gain = keep(arena, norm->gain, width * sizeof *norm->gain);
    norm->bias = keep(arena, norm->bias, width * sizeof *norm->bias);
}

static void move_part(arena_t *arena, int32_t region, const char *name, esptgpt_part_t *part, uint32_t stride) {
    if (!part->lines) return;
    size_t words = (size_t)part->lines * stride;
    volatile uint32_t *copy = take(arena, region, name, 4 * words); /* volatile keeps the stores whole words */
    if (!copy || arena->observer) return;
    for (size_t i = 0; i < words; i++) copy[i] = esptgpt_word(part->words + i);
    part->words = (const uint32_t *)copy;
    part->memory = arena->free[region].kind;
}

/* Word-only memory goes first, since nothing else can use it. */
static int32_t fastest_fit(const arena_t *arena, size_t bytes) {
    int32_t region = first_fit(arena, bytes, WORD_SRAM);
    if (region == NO_REGION) region = first_fit(arena, bytes, BYTE_SRAM);
    return region == NO_REGION ? first_fit(arena, bytes, PSRAM) : region;
}

static void place_matrix(arena_t *arena, const char *name, esptgpt_matrix_t *matrix) {
    esptgpt_part_t *first = &matrix->parts[0], *rest = &matrix->parts[1];
    size_t line = 4 * matrix->stride;
    int32_t region = fastest_fit(arena, line * esptgpt_least(first->lines, 16));
    if (region != NO_REGION && arena->free[region].size < line * first->lines) {
        uint32_t lines = (uint32_t)(arena->free[region].size / line) / 16 * 16;
        *rest = (esptgpt_part_t){first->words + lines * matrix->stride, first->lines - lines, ESPTGPT_FLASH};
        first->lines = lines;
    }
    move_part(arena, region, name, first, matrix->stride);
    move_part(arena, fastest_fit(arena, line * rest->lines), name, rest, matrix->stride);
}

static size_t matrix_bytes(const esptgpt_matrix_t *matrix) {
    return (size_t)4 * matrix->stride * (matrix->by_column ? matrix->columns : matrix->rows);
}

/* The longest input and output of any matrix in the layers. */
static uint32_t longest_input(const esptgpt_state_t *state) {
    return esptgpt_most(state->width, esptgpt_most(state->hidden, state->heads * state->head_size));
}

static uint32_t longest_output(const esptgpt_state_t *state) {
    const esptgpt_layer_t *layer = state->layers;
    return state->layer_count ? esptgpt_most(state->width, esptgpt_most(layer->qkv.rows, layer->up.rows)) : state->width;
}

static size_t lane_bytes(const esptgpt_state_t *state, uint32_t outputs) {
    return 4 * ESPTGPT_PAD(state->width, 16) + 4 * ESPTGPT_PAD(outputs, 16) + 2 * ESPTGPT_PAD(state->head_size, 8) +
           ESPTGPT_PREPARED_BYTES(longest_input(state));
}

static void add_lane(esptgpt_state_t *state, int32_t *memory, uint32_t outputs) {
    if (!memory) return;
    esptgpt_lane_t *lane = &state->lanes[state->lane_count++];
    lane->residual = memory;
    lane->work = lane->residual + ESPTGPT_PAD(state->width, 16);
    lane->turns = (int16_t *)(lane->work + ESPTGPT_PAD(outputs, 16));
    lane->input = lane->turns + ESPTGPT_PAD(state->head_size, 8);
}

static void place_buffers(arena_t *arena, esptgpt_state_t *state) {
    uint32_t outputs = esptgpt_most(longest_output(state), state->vocab), slots = ESPTGPT_PAD(state->context, 16);
    add_lane(state, buffer(arena, "activations", lane_bytes(state, outputs)), outputs);
    state->logits = state->lanes[0].work;
    state->codes = buffer(arena, "activations", 2 * ESPTGPT_PAD(longest_input(state), 32));
    state->decay = buffer(arena, "attention scratch", 2 * ESPTGPT_DECAY_STEPS);
    for (int core = 0; core < (state->share ? 2 : 1); core++) {
        esptgpt_scratch_t *scratch = &state->scratch[core];
        scratch->scores = buffer(arena, "attention scratch", 4 * (slots + 8));
        scratch->weights = buffer(arena, "attention scratch", 2 * slots);
        scratch->runs = buffer(arena, "attention scratch", (slots / 16 + 1) * sizeof *scratch->runs);
        scratch->query = buffer(arena, "attention scratch", 2 * ESPTGPT_PAD(state->head_size, 32));
        scratch->prepared = buffer(arena, "attention scratch", ESPTGPT_PREPARED_BYTES(state->head_size));
    }
    state->capacity = state->context + state->prompt_bytes + 4; /* start, leading space, separator and an unread token */
    state->tokens = buffer(arena, "text", 2 * state->capacity);

    for (arena->layer = 0; arena->layer < (int32_t)state->layer_count; arena->layer++) {
        esptgpt_layer_t *layer = &state->layers[arena->layer];
        if (state->header->bits == 8)
            layer->key_scales = buffer(arena, "cache", state->kv_heads * ESPTGPT_PAD(layer->window, 16));
        layer->keys = buffer(arena, "cache", state->kv_heads * esptgpt_cache_bytes(state, layer));
        layer->values = buffer(arena, "cache", state->kv_heads * esptgpt_cache_bytes(state, layer));
        layer->cache_in_psram = arena->free[arena->latest].kind == ESPTGPT_PSRAM;
    }
    arena->layer = NO_LAYER;
}

/* More lanes read a prompt faster, but only when weights are streamed, and they displace weights: hence a cap. */
static void place_lanes(arena_t *arena, esptgpt_state_t *state) {
    size_t weights = matrix_bytes(&state->head), sram = room(arena, BYTE_SRAM | WORD_SRAM);
    for (const esptgpt_layer_t *layer = state->layers; layer < state->layers + state->layer_count; layer++)
        weights += matrix_bytes(&layer->qkv) + matrix_bytes(&layer->out) + matrix_bytes(&layer->up) +
                   matrix_bytes(&layer->down);
    size_t streamed = weights > sram ? weights - sram : 0, bytes = lane_bytes(state, longest_output(state));
    while (state->lane_count < ESPTGPT_MAX_LANES && state->lane_count * bytes <= streamed / 8) {
        int32_t region = first_fit(arena, bytes, BYTE_SRAM);
        if (region == NO_REGION) break;
        add_lane(state, take(arena, region, "prompt batch", bytes), longest_output(state));
    }
}

static void place_weights(arena_t *arena, esptgpt_state_t *state) {
    const int32_t layers = (int32_t)state->layer_count;
    state->curve = keep(arena, state->curve, ESPTGPT_CURVE_LINES * sizeof *state->curve);
    state->rotary_rates = keep(arena, state->rotary_rates, state->head_size / 2 * sizeof *state->rotary_rates);
    keep_norm(arena, &state->final_norm, state->width);
    for (esptgpt_layer_t *layer = state->layers; layer < state->layers + layers; layer++) {
        keep_norm(arena, &layer->attention_norm, state->width);
        keep_norm(arena, &layer->mlp_norm, state->width);
        keep_scales(arena, &layer->qkv);
        keep_scales(arena, &layer->out);
        keep_scales(arena, &layer->up);
        keep_scales(arena, &layer->down);
    }
    keep_scales(arena, &state->head);

    /* A token reads all of most matrices, part of one stored by column, and a mere row of a lookup table. */
    for (arena->layer = 0; arena->layer < layers; arena->layer++) {
        esptgpt_layer_t *layer = &state->layers[arena->layer];
        place_matrix(arena, "qkv", &layer->qkv);
        place_matrix(arena, "out", &layer->out);
        place_matrix(arena, "up", &layer->up);
        if (!layer->down.by_column) place_matrix(arena, "down", &layer->down);
    }
    arena->layer = NO_LAYER;
    place_matrix(arena, "head", &state->head);
    if (!state->header->head.codes) state->embedding = state->head;
    for (arena->layer = 0; arena->layer < layers; arena->layer++)
        if (state->layers[arena->layer].down.by_column) place_matrix(arena, "down", &state->layers[arena->layer].down);
}

esptgpt_status_t esptgpt_lay_out(esptgpt_state_t **opened, const esptgpt_config_t *config,
                                 esptgpt_observer_t *observer) {
    const esptgpt_header_t *header = config->segments->data;
    uint32_t context = config->context ? esptgpt_least(config->context, header->context) : header->context;
    if (config->region_count > ESPTGPT_MAX_REGIONS || (config->region_count && !config->regions) ||
        config->prompt_bytes > 1 << 24 || context < esptgpt_least(ESPTGPT_SHORT_CHECK, header->context))
        return ESPTGPT_BAD_ARGUMENT;

    arena_t arena = {.layer = NO_LAYER, .observer = observer};
    for (size_t i = 0; i < config->region_count; i++) add_region(&arena, &config->regions[i]);
    size_t state_bytes = STATE_BYTES + header->layers * LAYER_BYTES;
    esptgpt_state_t *state = buffer(&arena, "engine", state_bytes);
    if (!state) return ESPTGPT_NO_MEMORY;
    __builtin_memset(state, 0, state_bytes);
    state->layers = (void *)((uint8_t *)state + STATE_BYTES);
    state->context = context;
    state->prompt_bytes = config->prompt_bytes ? config->prompt_bytes : ESPTGPT_DEFAULT_PROMPT_BYTES;
    state->share = config->share;
    state->cores = config->cores;
    esptgpt_status_t status = esptgpt_read_model(state, config);
    if (status != ESPTGPT_OK) return status;

    place_buffers(&arena, state);
    if (arena.exhausted) return ESPTGPT_NO_MEMORY;
    place_lanes(&arena, state);
    place_weights(&arena, state);
    *opened = state;
    return ESPTGPT_OK;
}
