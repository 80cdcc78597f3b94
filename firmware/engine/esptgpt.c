/* Opening a model, and proving that this chip computes what the PC did. */
#include "esptgpt_state.h"

const char *esptgpt_explain(esptgpt_status_t status) {
#define TEXT(name, text) text,
    static const char *const texts[] = {ESPTGPT_STATUSES(TEXT)};
    return (unsigned)status < ESPTGPT_STATUS_COUNT ? texts[status] : "unknown status";
}

/* Forgets the text too, since each set of kernels arranges the cache in its own way. */
void esptgpt_use_kernels(esptgpt_t *gpt, const esptgpt_kernels_t *kernels) {
    esptgpt_state_t *state = gpt->state;
    state->kernels = kernels;
    gpt->kernels = kernels->name;
    state->held = state->read = state->position = 0;
    state->phase = ESPTGPT_IDLE;
    for (const esptgpt_layer_t *layer = state->layers; layer < state->layers + state->layer_count; layer++) {
        __builtin_memset(layer->keys, 0, state->kv_heads * esptgpt_cache_bytes(state, layer));
        __builtin_memset(layer->values, 0, state->kv_heads * esptgpt_cache_bytes(state, layer));
    }
}

/* All of opening that follows the checks of header and checksum. */
esptgpt_status_t esptgpt_start(esptgpt_t *gpt, const esptgpt_config_t *config) {
    esptgpt_state_t *state;
    esptgpt_status_t status = esptgpt_lay_out(&state, config, NULL);
    if (status != ESPTGPT_OK) return status;
    const esptgpt_header_t *header = state->header;
    status = esptgpt_tokenizer_open(&state->tokenizer, (const uint8_t *)header + header->tokenizer.offset,
                                    header->tokenizer.size, header->vocab);
    if (status != ESPTGPT_OK) return status;

    /* Beside the rounding of 4-bit weights, attention below a thousandth of the best is not worth its time. */
    state->decay_reach = header->bits == 4 ? 64 * 10 : ESPTGPT_DECAY_STEPS - 1;
    for (int32_t step = 0; step < ESPTGPT_DECAY_STEPS; step++) {
        const uint32_t weight = esptgpt_least((esptgpt_decay((uint32_t)step << 6) + 8) >> 4, 4095);
        state->decay[step] = (int16_t)(step < state->decay_reach ? weight : 0);
    }
    for (int core = 0; core < 2 && state->scratch[core].query; core++)
        __builtin_memset(state->scratch[core].query, 0, 2 * ESPTGPT_PAD(state->head_size, 32));

    *gpt = (esptgpt_t){
        .sampling = {.tokens = 256, .temperature = 800, .top_k = 40, .top_p = 950, .repeat_penalty = 1000,
                     .repeat_window = 64},
        .info = {.file_bytes = header->file_bytes, .checksum = header->checksum, .parameters = header->parameters,
                 .bits = header->bits, .vocab = header->vocab, .layers = header->layers, .width = header->width,
                 .context = state->context, .answers_questions = header->unknown_answer.size > 0},
        .state = state,
    };
    esptgpt_use_kernels(gpt, esptgpt_kernel_sets[0]);
    return ESPTGPT_OK;
}

esptgpt_status_t esptgpt_open_with(esptgpt_t *gpt, const esptgpt_config_t *config) {
    if (!gpt || !config) return ESPTGPT_BAD_ARGUMENT;
    *gpt = (esptgpt_t){.kernels = ""};
    esptgpt_status_t status = esptgpt_check_header(config);
    if (status == ESPTGPT_OK) status = esptgpt_check_sum(config);
    return status == ESPTGPT_OK ? esptgpt_start(gpt, config) : status;
}

esptgpt_status_t esptgpt_open(esptgpt_t *gpt, const void *model, size_t model_size, void *pool, size_t pool_size) {
    const esptgpt_segment_t segment = {model, 0, model_size, false};
    const esptgpt_region_t region = {pool, pool_size, ESPTGPT_SRAM};
    const esptgpt_config_t config = {.segments = &segment, .segment_count = 1, .regions = &region, .region_count = 1};
    return esptgpt_open_with(gpt, &config);
}

/* The checksum of the logits after some fixed tokens. */
uint32_t esptgpt_digest(esptgpt_state_t *state, uint32_t length) {
    uint16_t tokens[ESPTGPT_LONG_CHECK];
    length = esptgpt_least(length, state->context);
    for (uint32_t i = 0; i < length; i++) tokens[i] = (uint16_t)((i + 1) * 40503 % state->vocab);
    for (state->position = 0; state->position < length;) {
        uint32_t count = esptgpt_least(state->lane_count, length - state->position);
        esptgpt_forward(state, tokens + state->position, count, state->position + count == length);
    }
    state->position = 0;
    return esptgpt_crc(0, (const uint32_t *)state->logits, state->vocab);
}

esptgpt_status_t esptgpt_self_check(esptgpt_t *gpt) {
    if (!gpt || !gpt->state) return ESPTGPT_BAD_ARGUMENT;
    esptgpt_state_t *state = gpt->state;
    const bool long_check = state->context >= esptgpt_least(ESPTGPT_LONG_CHECK, state->header->context);
    const uint32_t flash_bytes = state->flash_bytes, psram_bytes = state->psram_bytes;
    gpt->info.rejected_kernels = 0;
    for (const esptgpt_kernels_t *const *kernels = esptgpt_kernel_sets; *kernels; kernels++) {
        esptgpt_use_kernels(gpt, *kernels);
        uint32_t digest = esptgpt_digest(state, long_check ? ESPTGPT_LONG_CHECK : ESPTGPT_SHORT_CHECK);
        state->flash_bytes = flash_bytes;
        state->psram_bytes = psram_bytes;
        if (digest == state->header->digests[long_check]) return ESPTGPT_OK;
        gpt->info.rejected_kernels++;
    }
    gpt->state = NULL; /* silence is better than nonsense */
    return ESPTGPT_SELF_CHECK_FAILED;
}
