/* Choosing a token from fixed-point logits. */
#include "esptgpt_state.h"

enum { ONE = 1000, MAX_SETTING = 10 * ONE };

uint16_t esptgpt_likeliest(const int32_t *logits, uint32_t vocab) {
    const int32_t *logit = logits;
    int32_t best = INT32_MIN;
    ESPTGPT_EACH(vocab, logit += STEP, best = esptgpt_max(best, logit[I]));
    for (logit = logits; *logit != best;) logit++;
    return (uint16_t)(logit - logits);
}

/* 65535 * exp((logit - best) / temperature). */
ESPTGPT_INLINE uint32_t odds(int32_t logit, int32_t best, uint32_t temperature) {
    uint32_t gap = (uint32_t)best - (uint32_t)logit;
    return gap >= temperature * 727 ? 0 : esptgpt_decay((gap >> 4) * 1443 / temperature); /* 1000 / ln 2 */
}

/* In 65536ths. */
uint32_t esptgpt_probability(const int32_t *logits, uint32_t vocab, uint16_t likeliest) {
    uint32_t total = 0;
    for (uint32_t token = 0; token < vocab; token++) total += odds(logits[token], logits[likeliest], ONE);
    return (65535u << 16) / total;
}

static void penalize(int32_t *logits, uint32_t penalty, const uint16_t *recent, uint32_t count) {
    int32_t logarithm = 0; /* found bit by bit, as the gap that divides the odds by the penalty */
    for (int32_t bit = 1 << 17; bit >= 1 << 4; bit >>= 1)
        if (odds(0, logarithm + bit, ONE) * penalty >= 65535u * ONE) logarithm += bit;
    /* A logit's lowest bit marks it as done, so that a token pays once however often it came. */
    for (uint32_t i = 0; i < count; i++) logits[recent[i]] &= ~1;
    for (uint32_t i = 0; i < count; i++)
        if (!(logits[recent[i]] & 1)) logits[recent[i]] = esptgpt_add(logits[recent[i]], -logarithm) | 1;
}

/* A candidate is its odds above its token, so that comparing two needs no more. */
static void sift_down(uint32_t *heap, uint32_t count, uint32_t parent) {
    const uint32_t candidate = heap[parent];
    for (uint32_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= candidate) break;
        heap[parent] = heap[child];
    }
    heap[parent] = candidate;
}

/* Moves the `kept` likeliest to the end, the very likeliest last, and returns their total odds. */
static uint32_t sort_best(uint32_t *heap, uint32_t count, uint32_t kept) {
    uint32_t total = 0;
    for (uint32_t parent = count / 2; parent--;) sift_down(heap, count, parent);
    while (kept--) {
        const uint32_t best = heap[0];
        heap[0] = heap[--count];
        sift_down(heap, count, 0);
        heap[count] = best;
        total += best >> 16;
    }
    return total;
}

/* A counter through a mixing function, so that neighbouring seeds are unrelated. */
static uint32_t draw(uint32_t *seed) {
    uint32_t x = *seed += 0x9E3779B9u;
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

uint16_t esptgpt_sample(int32_t *logits, uint32_t vocab, esptgpt_sampling_t *sampling, const uint16_t *recent,
                        uint32_t recent_count) {
    if (sampling->repeat_penalty > ONE)
        penalize(logits, esptgpt_least(sampling->repeat_penalty, MAX_SETTING), recent, recent_count);
    const uint16_t likeliest = esptgpt_likeliest(logits, vocab);
    if (!sampling->temperature) return likeliest;

    const int32_t best = logits[likeliest];
    const uint32_t temperature = esptgpt_least(sampling->temperature, MAX_SETTING);
    uint32_t *candidates = (uint32_t *)logits, count = 0;
    for (uint32_t token = 0; token < vocab; token++) {
        uint32_t weight = odds(logits[token], best, temperature);
        if (weight) candidates[count++] = weight << 16 | (0xFFFF - token); /* ties go to the first, as when greedy */
    }
    const uint32_t total = sort_best(candidates, count, sampling->top_k ? esptgpt_least(sampling->top_k, count) : count);

    const uint32_t top_p = esptgpt_least(sampling->top_p, ONE), wanted = total / ONE * top_p + total % ONE * top_p / ONE;
    uint32_t nucleus = 0, *candidate = candidates + count;
    do nucleus += *--candidate >> 16;
    while (nucleus < wanted);
    for (uint32_t left = draw(&sampling->seed) % nucleus; left >= *candidate >> 16; candidate++) left -= *candidate >> 16;
    return (uint16_t)~*candidate;
}
