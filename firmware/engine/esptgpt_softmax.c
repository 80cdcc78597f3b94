/* From attention's scores to its weights, for every set of kernels. */
#include "esptgpt_kernels.h"

static int32_t scale_scores(const esptgpt_head_t *head, uint32_t extra_shift, int32_t offset) {
    int32_t *restrict scores = head->scores, best = INT32_MIN;
    const uint8_t *restrict scales = head->key_scales;
    const uint32_t filled = head->filled;
    ESPTGPT_EACH(filled, (scores += STEP, scales += STEP),
                 best = esptgpt_max(best, scores[I] = ((scores[I] - offset) >> extra_shift) * scales[I]));
    return best;
}

ESPTGPT_INLINE bool any_reaches(const int32_t *eight, int32_t lowest) {
    return eight[0] >= lowest || eight[1] >= lowest || eight[2] >= lowest || eight[3] >= lowest ||
           eight[4] >= lowest || eight[5] >= lowest || eight[6] >= lowest || eight[7] >= lowest;
}

/* A gap between scores is shifted by multiplying: for the high word if `down`, else for the low. */
ESPTGPT_INLINE uint32_t weigh(const esptgpt_head_t *head, int32_t best, int32_t lowest, uint32_t factor, bool down) {
    const int32_t *scores = head->scores, *const end = scores + head->filled;
    const uint16_t *decay = (const uint16_t *)head->decay;
    esptgpt_run_t *run = head->runs;
    uint32_t total = 0;
    ESPTGPT_OPAQUE(factor);
    for (;; run++) {
        while (!any_reaches(scores, lowest)) scores += 8;
        if (scores >= end) break;
        run->first_slot = (uint16_t)(scores - head->scores);
        int16_t *weights = head->weights + run->first_slot;
        do {
            ESPTGPT_UNROLL
            for (int i = 0; i < 8; i++) {
                const uint32_t gap = (uint32_t)best - (uint32_t)scores[i];
                const uint32_t steps = down ? (uint32_t)((uint64_t)gap * factor >> 32) : gap * factor;
                const uint32_t weight = decay[esptgpt_least(steps, ESPTGPT_DECAY_STEPS - 1)];
                weights[i] = (int16_t)weight;
                total += weight;
            }
            scores += 8, weights += 8;
        } while (scores < end && any_reaches(scores, lowest));
        run->eights = (uint16_t)((uint32_t)(scores - head->scores - run->first_slot) / 8);
    }
    run->eights = 0;
    return total;
}

uint32_t esptgpt_weigh(const esptgpt_head_t *head, int32_t best_score, uint32_t extra_shift, int32_t offset) {
    if (head->key_scales) {
        best_score = scale_scores(head, extra_shift, offset);
        extra_shift = 0;
    }
    const int32_t shift = head->shift + (int32_t)extra_shift;
    const int32_t reach = shift > 0 ? head->decay_reach << shift : head->decay_reach >> -shift;
    int32_t *const unfilled = head->scores + head->filled;
    ESPTGPT_UNROLL
    for (int i = 0; i < 7; i++) unfilled[i] = best_score - reach; /* no weight */
    head->scores[ESPTGPT_PAD(head->filled, 8)] = best_score; /* ends the search for the next run */
    const int32_t lowest = best_score - reach + 1;
    return shift > 0 ? weigh(head, best_score, lowest, 1u << (32 - shift), true)
                     : weigh(head, best_score, lowest, 1u << -shift, false);
}
