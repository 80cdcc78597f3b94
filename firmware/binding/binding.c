/* What core/engine.py and core/plan.py call besides the engine's own interface. Python has checked the checksum. */
#include "esptgpt_state.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

static void both_halves(void *cores, esptgpt_job_t *job, void *argument) {
    (void)cores;
    job(argument, 0);
    job(argument, 1);
}

/* With an observer this only shows where everything would go. Two cores are played by one. */
EXPORT esptgpt_status_t binding_open(esptgpt_t *gpt, esptgpt_config_t *config, bool two_cores,
                                     esptgpt_observer_t *observer) {
    config->share = two_cores ? both_halves : NULL;
    esptgpt_status_t status = esptgpt_check_header(config);
    if (status != ESPTGPT_OK) return status;
    return observer ? esptgpt_lay_out(&gpt->state, config, observer) : esptgpt_start(gpt, config);
}

EXPORT const char *binding_explain(esptgpt_status_t status) { return esptgpt_explain(status); }

EXPORT esptgpt_status_t binding_prompt(esptgpt_t *gpt, const char *text, bool afresh) {
    return afresh ? esptgpt_prompt(gpt, text) : esptgpt_append(gpt, text);
}

/* A predictor replaces the logits, given the tokens in the window; so a float model is sampled by the same code. */
EXPORT const char *binding_next(esptgpt_t *gpt, void (*predictor)(const uint16_t *, uint32_t, int32_t *)) {
    const esptgpt_state_t *state = gpt->state;
    const char *piece;
    if (esptgpt_read_some(gpt) && predictor) {
        uint32_t window = esptgpt_least(state->held, state->context);
        predictor(state->tokens + state->held - window, window, state->logits);
    }
    return esptgpt_write_some(gpt, &piece) == ESPTGPT_OK ? piece : NULL;
}

EXPORT void binding_logits(esptgpt_t *gpt, const uint16_t *tokens, uint32_t count, float *logits) {
    esptgpt_state_t *state = gpt->state;
    state->held = state->position = 0;
    state->phase = ESPTGPT_IDLE;
    for (uint32_t i = 0; i < count; i++) {
        esptgpt_forward(state, tokens + i, 1, true);
        for (uint32_t token = 0; token < state->vocab; token++)
            *logits++ = (float)state->logits[token] / (1 << ESPTGPT_FRACTION);
    }
}

EXPORT uint32_t binding_digest(esptgpt_t *gpt, bool long_check) {
    return esptgpt_digest(gpt->state, long_check ? ESPTGPT_LONG_CHECK : ESPTGPT_SHORT_CHECK);
}

EXPORT void binding_use_portable_kernels(esptgpt_t *gpt) { esptgpt_use_kernels(gpt, &esptgpt_portable_kernels); }
