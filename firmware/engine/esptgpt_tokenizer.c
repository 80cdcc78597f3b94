#include "esptgpt_tokenizer.h"

#include <string.h>

#include "esptgpt_words.h"

/* Longer words are merged a window at a time, which bounds the stack and keeps the time linear. */
enum { WINDOW = 2 * ESPTGPT_MAX_PIECE, NO_RANK = 0xFFFF, MOST_ENTRIES = 1 << 20 };

typedef struct {
    uint16_t vocab, start, stop, first_byte;
    uint32_t rules, slot_count, kind_count, stand_in_count;
} header_t;

static bool is_consistent(const esptgpt_tokenizer_t *tokenizer, size_t text_size) {
    uint32_t vocab = tokenizer->vocab, empty_slots = 0;
    if (tokenizer->start >= vocab || (tokenizer->stop >= vocab && tokenizer->stop != ESPTGPT_NO_TOKEN)) return false;
    if (tokenizer->first_byte != ESPTGPT_NO_TOKEN && tokenizer->first_byte + 256u > vocab) return false;
    for (uint32_t token = 0; token < vocab; token++) {
        uint32_t begin = tokenizer->offsets[token], end = tokenizer->offsets[token + 1];
        if (end < begin || end - begin > ESPTGPT_MAX_PIECE || end > text_size) return false;
    }
    for (uint32_t slot = 0; slot < tokenizer->slot_count; slot++) {
        if (tokenizer->slots[slot] == ESPTGPT_NO_TOKEN) empty_slots++;
        else if (tokenizer->slots[slot] >= vocab) return false;
    }
    return empty_slots > 0; /* A search ends at one. */
}

esptgpt_status_t esptgpt_tokenizer_open(esptgpt_tokenizer_t *tokenizer, const void *section, size_t size,
                                        uint32_t vocab) {
    header_t header;
    if ((uintptr_t)section % sizeof(uint32_t)) return ESPTGPT_MISALIGNED;
    if (size < sizeof header) return ESPTGPT_MALFORMED;
    memcpy(&header, section, sizeof header);
    if (header.vocab != vocab || header.rules >= 2 * ESPTGPT_RANKED) return ESPTGPT_MALFORMED;
    if ((header.slot_count | header.kind_count | header.stand_in_count) >= MOST_ENTRIES) return ESPTGPT_MALFORMED;
    uint32_t rank_count = header.rules & ESPTGPT_RANKED ? vocab : 0;
    size_t text_offset = sizeof header + sizeof(uint32_t) * (vocab + 1 + header.kind_count + header.stand_in_count) +
                         sizeof(uint16_t) * (header.slot_count + rank_count);
    if (text_offset > size) return ESPTGPT_MALFORMED;

    tokenizer->vocab = header.vocab;
    tokenizer->start = header.start;
    tokenizer->stop = header.stop;
    tokenizer->first_byte = header.first_byte;
    tokenizer->rules = header.rules;
    tokenizer->slot_count = header.slot_count;
    tokenizer->kind_count = header.kind_count;
    tokenizer->stand_in_count = header.stand_in_count;
    tokenizer->offsets = (const uint32_t *)section + sizeof header / sizeof(uint32_t);
    tokenizer->kinds = tokenizer->offsets + vocab + 1;
    tokenizer->stand_ins = tokenizer->kinds + header.kind_count;
    tokenizer->slots = (const uint16_t *)(tokenizer->stand_ins + header.stand_in_count);
    tokenizer->ranks = rank_count ? tokenizer->slots + header.slot_count : NULL;
    tokenizer->text = (const uint8_t *)section + text_offset;
    return is_consistent(tokenizer, size - text_offset) ? ESPTGPT_OK : ESPTGPT_MALFORMED;
}

const uint8_t *esptgpt_piece(const esptgpt_tokenizer_t *tokenizer, uint16_t token, bool starts_text, size_t *length) {
    *length = 0;
    if (token >= tokenizer->vocab) return tokenizer->text;
    uint32_t begin = tokenizer->offsets[token], end = tokenizer->offsets[token + 1];
    bool added_space = starts_text && tokenizer->rules & ESPTGPT_LEADING_SPACE;
    if (added_space && begin < end && tokenizer->text[begin] == ' ') begin++;
    *length = end - begin;
    return tokenizer->text + begin;
}

/* The token that is exactly these bytes, or ESPTGPT_NO_TOKEN. core/tokenizer.py fills the table by the same hash. */
static inline uint16_t find(const esptgpt_tokenizer_t *tokenizer, const uint8_t *bytes, size_t size) {
    if (size > ESPTGPT_MAX_PIECE) return ESPTGPT_NO_TOKEN;
    uint32_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = (hash + bytes[i] + 1) * 0x9E3779B1u;
    for (uint32_t slot = (uint32_t)((uint64_t)hash * tokenizer->slot_count >> 32);; slot++) {
        if (slot == tokenizer->slot_count) slot = 0;
        uint16_t token = tokenizer->slots[slot];
        if (token == ESPTGPT_NO_TOKEN) return token;
        if (tokenizer->offsets[token + 1] - tokenizer->offsets[token] != size) continue;
        const uint8_t *piece = tokenizer->text + tokenizer->offsets[token];
        size_t same = 0;
        while (same < size && piece[same] == bytes[same]) same++;
        if (same == size) return token;
    }
}

/* The parts of a word, each filed under its first byte. */
typedef struct {
    const uint8_t *bytes;
    size_t length;
    uint8_t sizes[WINDOW];  /* 0 inside a part */
    uint16_t ranks[WINDOW]; /* of joining a part to the next */
} parts_t;

static inline void rank_pair(const esptgpt_tokenizer_t *tokenizer, parts_t *parts, size_t left) {
    size_t right = left + parts->sizes[left];
    uint16_t token = ESPTGPT_NO_TOKEN;
    if (right < parts->length) token = find(tokenizer, parts->bytes + left, right - left + parts->sizes[right]);
    parts->ranks[left] = tokenizer->ranks && token != ESPTGPT_NO_TOKEN ? tokenizer->ranks[token] : token;
}

/* Joins the best-ranked neighbours, the leftmost of equals, for as long as any make a token. */
static void merge(const esptgpt_tokenizer_t *tokenizer, parts_t *parts) {
    bool by_character = tokenizer->rules & ESPTGPT_BY_CHARACTER;
    for (size_t at = 0, next = 0; at < parts->length; at++) {
        size_t size = at < next ? 0 : by_character ? esptgpt_character_size(parts->bytes + at, parts->length - at) : 1;
        parts->sizes[at] = (uint8_t)size;
        parts->ranks[at] = NO_RANK;
        next += size;
    }
    for (size_t at = 0; at < parts->length; at += parts->sizes[at]) rank_pair(tokenizer, parts, at);
    for (;;) {
        uint32_t best = UINT32_MAX;
        for (uint32_t at = 0; at < parts->length; at++) {
            uint32_t key = (uint32_t)parts->ranks[at] * WINDOW + at;
            best = key < best ? key : best;
        }
        if (best / WINDOW >= NO_RANK) return;
        size_t left = best % WINDOW, right = left + parts->sizes[left];
        parts->sizes[left] = (uint8_t)(parts->sizes[left] + parts->sizes[right]);
        parts->sizes[right] = 0;
        parts->ranks[right] = NO_RANK;
        rank_pair(tokenizer, parts, left);
        if (left == 0) continue;
        while (!parts->sizes[--left]) {}
        rank_pair(tokenizer, parts, left);
    }
}

/* A part that is no token is one character: it is spelt in bytes, or has a stand-in, or is left out. */
static uint16_t *put_part(const esptgpt_tokenizer_t *tokenizer, const uint8_t *part, size_t size, uint16_t *tokens) {
    uint16_t token = find(tokenizer, part, size);
    if (token == ESPTGPT_NO_TOKEN && tokenizer->first_byte != ESPTGPT_NO_TOKEN) {
        for (size_t i = 0; i < size; i++) *tokens++ = (uint16_t)(tokenizer->first_byte + part[i]);
        return tokens;
    }
    if (token == ESPTGPT_NO_TOKEN) {
        uint8_t other[4];
        token = find(tokenizer, other, esptgpt_stand_in(tokenizer, part, size, other));
    }
    if (token != ESPTGPT_NO_TOKEN) *tokens++ = token;
    return tokens;
}

static uint16_t *put_word(const esptgpt_tokenizer_t *tokenizer, const uint8_t *word, size_t length, uint16_t *tokens) {
    uint16_t whole = find(tokenizer, word, length);
    if (whole != ESPTGPT_NO_TOKEN) {
        *tokens = whole;
        return tokens + 1;
    }
    while (length) {
        parts_t parts;
        parts.bytes = word;
        parts.length = length < WINDOW ? length : (size_t)WINDOW;
        merge(tokenizer, &parts);
        /* The second half of a window may yet merge with what follows. */
        size_t settled = length <= WINDOW ? length : (size_t)WINDOW / 2, at = 0;
        for (; at < settled; at += parts.sizes[at]) tokens = put_part(tokenizer, word + at, parts.sizes[at], tokens);
        word += at;
        length -= at;
    }
    return tokens;
}

static size_t encode(const esptgpt_tokenizer_t *tokenizer, const uint8_t *source, size_t length, bool folds,
                     bool starts_text, uint16_t *tokens, size_t capacity) {
    if (capacity <= length) return ESPTGPT_TOO_LONG;
    if (!length) return 0;
    /* The text waits in the upper half of `tokens`. A byte makes one token at most, so they never catch up with it. */
    uint8_t *text = (uint8_t *)tokens + capacity;
    bool adds_space = tokenizer->rules & ESPTGPT_LEADING_SPACE;
    text += adds_space;
    if (folds) length = esptgpt_fold(tokenizer, source, length, text);
    else memcpy(text, source, length);
    if (adds_space && starts_text && length && !(tokenizer->rules & ESPTGPT_UNLESS_SPACED && *text == ' ')) {
        *--text = ' ';
        length++;
    }
    uint16_t *end = tokens;
    for (size_t size; length; text += size, length -= size) {
        size = esptgpt_word_size(tokenizer, text, length);
        end = put_word(tokenizer, text, size, end);
    }
    return (size_t)(end - tokens);
}

size_t esptgpt_encode(const esptgpt_tokenizer_t *tokenizer, const char *text, size_t length, bool starts_text,
                      uint16_t *tokens, size_t capacity) {
    bool folds = tokenizer->rules & ESPTGPT_FOLDS;
    return encode(tokenizer, (const uint8_t *)text, length, folds, starts_text, tokens, capacity);
}

size_t esptgpt_encode_verbatim(const esptgpt_tokenizer_t *tokenizer, const char *text, size_t length, bool starts_text,
                               uint16_t *tokens, size_t capacity) {
    return encode(tokenizer, (const uint8_t *)text, length, false, starts_text, tokens, capacity);
}
