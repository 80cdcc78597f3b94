/* The forward pass, top to bottom. Each matrix takes a lane's input and leaves its output in the lane's work. */
#include "esptgpt_state.h"

#define EACH_LANE for (esptgpt_lane_t *lane = lanes; lane < lanes + count; lane++)

static void embed(esptgpt_state_t *state, const esptgpt_lane_t *lane, uint16_t token, uint32_t position) {
    esptgpt_look_up(state, &state->embedding, token, lane->residual);
    if (state->rotary_rates) {
        esptgpt_set_turns(state, lane, position);
    } else {
        esptgpt_look_up(state, &state->positions, position, lane->work);
        esptgpt_accumulate(lane->residual, lane->work, state->width);
    }
}

static void project_normalized(esptgpt_state_t *state, const esptgpt_norm_t *norm, const esptgpt_matrix_t *matrix,
                               esptgpt_lane_t *lanes, uint32_t count) {
    EACH_LANE esptgpt_set_input(state, matrix, lane, esptgpt_normalize(state, norm, lane->residual, lane->work));
    esptgpt_project(state, matrix, lanes, count);
}

static void project_into_residual(esptgpt_state_t *state, const esptgpt_matrix_t *matrix, esptgpt_lane_t *lanes,
                                  uint32_t count) {
    esptgpt_project(state, matrix, lanes, count);
    EACH_LANE esptgpt_accumulate(lane->residual, lane->work, state->width);
}

/* Every lane leaves its key and value, but only the last `wanted` go on. */
static void run_layer(esptgpt_state_t *state, const esptgpt_layer_t *layer, uint32_t count, uint32_t wanted) {
    esptgpt_lane_t *lanes = state->lanes, *first_wanted = lanes + count - wanted;
    uint32_t position = state->position;
    project_normalized(state, &layer->attention_norm, &layer->qkv, lanes, count);
    EACH_LANE {
        esptgpt_remember(state, layer, lane, position);
        if (lane >= first_wanted)
            esptgpt_set_input(state, &layer->out, lane, esptgpt_attend(state, layer, lane, position));
        position++;
    }
    if (!wanted) return;

    lanes = first_wanted;
    count = wanted;
    project_into_residual(state, &layer->out, lanes, count);
    project_normalized(state, &layer->mlp_norm, &layer->up, lanes, count);
    EACH_LANE esptgpt_set_input(state, &layer->down, lane, esptgpt_activate(state, lane->work));
    project_into_residual(state, &layer->down, lanes, count);
}

void esptgpt_forward(esptgpt_state_t *state, const uint16_t *tokens, uint32_t count, bool predict) {
    esptgpt_lane_t *lanes = state->lanes;
    for (uint32_t i = 0; i < count; i++) embed(state, &lanes[i], tokens[i], state->position + i);
    for (uint32_t i = 0; i < state->layer_count; i++)
        run_layer(state, &state->layers[i], count, i + 1 < state->layer_count ? count : predict);
    state->position += count;
    if (!predict) return;

    esptgpt_lane_t last = lanes[count - 1];
    last.work = state->logits;
    project_normalized(state, &state->final_norm, &state->head, &last, 1);
}
