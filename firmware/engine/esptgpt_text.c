/* From a prompt to pieces of text: the sliding window, whole characters, and the answering of questions. */
#include "esptgpt_state.h"

/* Keeps the latest `kept` of the tokens that the layers have read, and all that they have not. */
static void forget_all_but(esptgpt_state_t *state, uint32_t kept) {
    if (state->read <= kept) return;
    const uint32_t dropped = state->read - kept;
    state->held -= dropped;
    state->read = kept;
    for (uint32_t i = 0; i < state->held; i++) state->tokens[i] = state->tokens[i + dropped];
}

static void hold(esptgpt_state_t *state, uint16_t token) {
    if (state->held == state->capacity) forget_all_but(state, state->context);
    state->tokens[state->held++] = token;
}

static esptgpt_status_t begin(esptgpt_t *gpt, const char *text, bool afresh) {
    if (!gpt || !gpt->state || !text) return ESPTGPT_BAD_ARGUMENT;
    esptgpt_state_t *state = gpt->state;
    uint32_t length = 0;
    while (((const volatile char *)text)[length]) /* volatile, or the compiler calls strlen */
        if (++length > state->prompt_bytes) return ESPTGPT_PROMPT_TOO_LONG;

    if (afresh || gpt->info.answers_questions || !state->held) {
        state->held = state->read = state->position = 0;
        state->starts_text = true;
        hold(state, state->tokenizer.start);
    }
    forget_all_but(state, state->context);
    /* What an interrupted prompt left unread gives way to this one. */
    state->held = esptgpt_least(state->held, state->capacity - length - 3);
    const uint32_t count = (uint32_t)esptgpt_encode(&state->tokenizer, text, length, state->starts_text,
                                                    state->tokens + state->held, length + 1);
    state->held += count;
    state->starts_text &= !length;
    state->partial_length = 0;
    state->phase = ESPTGPT_WRITING;
    if (gpt->info.answers_questions && !gpt->sampling.ignore_stop) {
        hold(state, (uint16_t)state->header->separator);
        state->phase = ESPTGPT_THINKING;
        state->cursor = state->held;
        state->confidence = 1 << 16;
    }
    gpt->info.prompt_tokens = count;
    gpt->info.generated = gpt->info.confidence = 0;
    return ESPTGPT_OK;
}

esptgpt_status_t esptgpt_prompt(esptgpt_t *gpt, const char *text) { return begin(gpt, text, true); }

esptgpt_status_t esptgpt_append(esptgpt_t *gpt, const char *text) { return begin(gpt, text, false); }

/* Whether the byte can come next in well-formed UTF-8, which has no overlong forms and no surrogates. */
static bool continues(const esptgpt_state_t *state, uint8_t byte) {
    const uint8_t lead = state->partial_length == 1 ? state->partial[0] : 0;
    return byte >= (lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80) &&
           byte <= (lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF);
}

/* Makes the piece from the characters that these bytes complete. Bytes that can be part of none are dropped. */
static void spell(esptgpt_state_t *state, const uint8_t *bytes, size_t length) {
    char *piece = state->piece;
    for (; length; length--, bytes++) {
        if (!state->partial_length || !continues(state, *bytes)) {
            state->partial_length = 0;
            if (!*bytes || (*bytes >= 0x80 && *bytes < 0xC2) || *bytes > 0xF4) continue;
        }
        state->partial[state->partial_length++] = *bytes;
        const uint8_t lead = state->partial[0];
        if (state->partial_length < 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)) continue;
        __builtin_memcpy(piece, state->partial, state->partial_length);
        piece += state->partial_length;
        state->partial_length = 0;
    }
    *piece = 0;
}

static void spell_token(esptgpt_state_t *state, uint16_t token) {
    size_t length;
    const uint8_t *bytes = esptgpt_piece(&state->tokenizer, token, state->starts_text, &length);
    state->starts_text = false;
    spell(state, bytes, length);
}

bool esptgpt_read_some(esptgpt_t *gpt) {
    esptgpt_state_t *state = gpt->state;
    if (state->phase == ESPTGPT_WRITING && gpt->sampling.tokens && gpt->info.generated >= gpt->sampling.tokens)
        state->phase = ESPTGPT_IDLE;
    if (state->phase == ESPTGPT_THINKING && state->held > state->context) { /* no trained pair is that long */
        state->phase = ESPTGPT_DECLINING;
        state->cursor = 0;
    }
    if (state->phase != ESPTGPT_WRITING && state->phase != ESPTGPT_THINKING) return false;

    uint32_t count = state->lane_count;
    if (!state->rotary_rates) {
        /* Learned positions cannot slide, so a full window starts again from its later half. */
        if (state->position == state->context) {
            forget_all_but(state, state->context / 2);
            state->read = state->position = 0;
        }
        count = esptgpt_least(count, state->context - state->position);
    }
    count = esptgpt_least(count, state->held - state->read);
    const bool predict = state->read + count == state->held;
    esptgpt_forward(state, state->tokens + state->read, count, predict);
    state->read += count;
    gpt->info.flash_bytes = state->flash_bytes;
    gpt->info.psram_bytes = state->psram_bytes;
    return predict;
}

static void write_token(esptgpt_t *gpt) {
    esptgpt_state_t *state = gpt->state;
    const uint32_t recent = esptgpt_least(gpt->sampling.repeat_window, esptgpt_least(state->held, state->context));
    const uint16_t token =
        esptgpt_sample(state->logits, state->vocab, &gpt->sampling, state->tokens + state->held - recent, recent);
    const bool stops = token == state->tokenizer.stop && !gpt->sampling.ignore_stop;
    hold(state, token);
    if (stops) {
        state->phase = ESPTGPT_IDLE;
        state->starts_text = true;
    } else {
        gpt->info.generated++;
        spell_token(state, token);
    }
}

/* The whole answer is found before any of it is given, since only then is it known whether to decline. */
static void think(esptgpt_t *gpt) {
    esptgpt_state_t *state = gpt->state;
    const uint16_t token = esptgpt_likeliest(state->logits, state->vocab);
    state->confidence = (state->confidence >> 1) * esptgpt_probability(state->logits, state->vocab, token) >> 15;
    gpt->info.generated++;
    const bool ends = token == state->tokenizer.stop, empty = ends && state->cursor == state->held;
    gpt->info.confidence = empty || !ends ? 0 : (state->confidence * 1000 + (1 << 15)) >> 16;
    if (empty || (ends && state->confidence < state->header->least_confidence)) {
        state->phase = ESPTGPT_DECLINING;
        state->cursor = 0;
    } else if (ends) {
        state->phase = ESPTGPT_ANSWERING;
    } else {
        hold(state, token);
    }
}

esptgpt_status_t esptgpt_write_some(esptgpt_t *gpt, const char **piece) {
    esptgpt_state_t *state = gpt->state;
    const esptgpt_span_t *unknown = &state->header->unknown_answer;
    const bool predicted = state->read == state->held;
    state->piece[0] = 0;
    *piece = state->piece;
    if (state->phase == ESPTGPT_WRITING) {
        if (predicted) write_token(gpt);
    } else if (state->phase == ESPTGPT_THINKING) {
        if (predicted) think(gpt);
    } else if (state->phase == ESPTGPT_ANSWERING && state->cursor < state->held) {
        spell_token(state, state->tokens[state->cursor++]);
    } else if (state->phase == ESPTGPT_DECLINING && state->cursor < unknown->size) {
        const uint32_t length = esptgpt_least(unknown->size - state->cursor, ESPTGPT_MAX_PIECE);
        spell(state, (const uint8_t *)state->header + unknown->offset + state->cursor, length);
        state->cursor += length;
    } else {
        state->phase = ESPTGPT_IDLE;
    }
    return state->phase == ESPTGPT_IDLE ? ESPTGPT_DONE : ESPTGPT_OK;
}

esptgpt_status_t esptgpt_next(esptgpt_t *gpt, const char **piece) {
    if (!gpt || !gpt->state || !piece) return ESPTGPT_BAD_ARGUMENT;
    esptgpt_read_some(gpt);
    return esptgpt_write_some(gpt, piece);
}
