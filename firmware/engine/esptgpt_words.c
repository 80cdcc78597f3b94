#include "esptgpt_words.h"

#include <string.h>

/* core/tokenizer_tables.py holds the same numbers. Only folding tells punctuation from symbols. */
typedef enum { LETTER, DIGIT, SPACE, SYMBOL, PUNCTUATION, END } kind_t;

enum { REPLACEMENT = 0xFFFD, RIGHT_QUOTE = 0x2019, FIRST_UNSPACED = 0x2E80, LAST_UNSPACED = 0x9FFF };

typedef struct {
    uint32_t code, size;
    kind_t kind;
} character_t;

size_t esptgpt_character_size(const uint8_t *text, size_t length) {
    size_t size = text[0] < 0xC2 || text[0] > 0xF4 ? 1 : text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
    if (size > length) return 1;
    for (size_t i = 1; i < size; i++)
        if ((text[i] & 0xC0) != 0x80) return 1;
    return size;
}

static uint32_t code_point(const uint8_t *character, size_t size) {
    if (size == 1) return character[0] < 0x80 ? character[0] : (uint32_t)REPLACEMENT;
    uint32_t code = character[0] & (0x7Fu >> size);
    for (size_t i = 1; i < size; i++) code = code << 6 | (character[i] & 0x3Fu);
    return code;
}

/* The last entry of an ascending table that is at most `key`, or 0. */
static uint32_t entry_up_to(const uint32_t *table, uint32_t count, uint32_t key) {
    if (!count) return 0;
    while (count > 1) {
        uint32_t half = count / 2;
        table += table[half] <= key ? half : 0;
        count -= half;
    }
    return *table <= key ? *table : 0;
}

static kind_t ascii_kind(uint32_t code) {
    if ((code | 32) - 'a' < 26) return LETTER;
    if (code == ' ' || code - '\t' < 5) return SPACE;
    if (code - '0' < 10) return DIGIT;
    switch (code) {
    case '#': case '$': case '%': case '&': case '*': case '+': case '/': case '<': case '=': case '>': case '@':
    case '^':
        return SYMBOL;
    default:
        return PUNCTUATION;
    }
}

static inline character_t character_at(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length,
                                       size_t at) {
    character_t character = {0, 0, END};
    if (at == length) return character;
    if (text[at] < 0x80) {
        character.size = 1;
        character.code = text[at];
        character.kind = ascii_kind(character.code);
    } else {
        character.size = (uint32_t)esptgpt_character_size(text + at, length - at);
        character.code = code_point(text + at, character.size);
        character.kind = (kind_t)(entry_up_to(tokenizer->kinds, tokenizer->kind_count, character.code << 8 | 0xFF) & 7);
        if (character.kind > PUNCTUATION) character.kind = SYMBOL;
    }
    return character;
}

static kind_t word_kind(character_t character) { return character.kind == PUNCTUATION ? SYMBOL : character.kind; }

static size_t contraction_size(const uint8_t *text, size_t length) {
    if (length < 2 || text[0] != '\'') return 0;
    if (text[1] == 's' || text[1] == 't' || text[1] == 'm' || text[1] == 'd') return 2;
    if (length < 3) return 0;
    return ((text[1] == 'r' || text[1] == 'v') && text[2] == 'e') || (text[1] == 'l' && text[2] == 'l') ? 3 : 0;
}

/* GPT-2's rule: a contraction, or a run of one kind with at most a space before it. */
static size_t run_size(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length) {
    size_t size = contraction_size(text, length), last = 0;
    if (size) return size;
    /* A digit that stands alone ends the text for what precedes it. */
    kind_t ending = tokenizer->rules & ESPTGPT_SPLIT_DIGITS ? DIGIT : END;
    character_t next = character_at(tokenizer, text, length, 0);
    if (next.kind == ending) return next.size;
    if (next.code == ' ') {
        next = character_at(tokenizer, text, length, size = 1);
        if (next.kind == ending || next.kind == END) return size;
    }
    kind_t kind = word_kind(next);
    while (word_kind(next) == kind) {
        last = size;
        size += next.size;
        next = character_at(tokenizer, text, length, size);
    }
    /* White space leaves its last character to the word that follows. */
    return kind == SPACE && last && next.kind != END && next.kind != ending ? last : size;
}

size_t esptgpt_word_size(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length) {
    if (tokenizer->rules & ESPTGPT_SPLIT_KINDS) return run_size(tokenizer, text, length);
    if (!(tokenizer->rules & ESPTGPT_SPLIT_SPACES)) return esptgpt_character_size(text, length);
    size_t size = 0;
    while (size < length && text[size] == ' ') size++;
    while (size < length && text[size] != ' ') size++;
    return size;
}

size_t esptgpt_stand_in(const esptgpt_tokenizer_t *tokenizer, const uint8_t *character, size_t size, uint8_t *out) {
    uint32_t code = code_point(character, size);
    uint32_t entry = entry_up_to(tokenizer->stand_ins, tokenizer->stand_in_count, code << 16 | 0xFFFF);
    uint32_t other = entry & 0xFFFF;
    size_t other_size = other < 0x80 ? 1 : other < 0x800 ? 2 : 3;
    if (!other || entry >> 16 != code || other_size > size) {
        memcpy(out, character, size);
        return size;
    }
    for (size_t i = other_size - 1; i > 0; i--, other >>= 6) out[i] = (uint8_t)(0x80 | (other & 0x3F));
    out[0] = (uint8_t)(other_size == 1 ? other : 0xF00u >> other_size | other);
    return other_size;
}

/* Chinese and Japanese put no spaces between words, and symbols need none. */
static bool takes_spaces(character_t character) {
    return character.kind <= DIGIT && (character.code < FIRST_UNSPACED || character.code > LAST_UNSPACED);
}

static size_t fold_words(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length,
                         bool keep_punctuation, uint8_t *out) {
    /* With a space in front, the first word gets the tokens that it has in the middle of a sentence. */
    bool gap = true, after_word = !(tokenizer->rules & ESPTGPT_LEADING_SPACE);
    size_t size = 0;
    character_t next = character_at(tokenizer, text, length, 0);
    for (size_t at = 0; at < length;) {
        const uint8_t *bytes = text + at;
        character_t character = next;
        next = character_at(tokenizer, text, length, at += character.size);
        bool minus = character.code == '-' && next.kind == DIGIT;
        if (character.kind == SPACE || (character.kind == PUNCTUATION && !keep_punctuation && !minus)) {
            gap |= character.code != '\'' && character.code != RIGHT_QUOTE;
            continue;
        }
        if (gap && after_word && takes_spaces(character)) out[size++] = ' ';
        size += esptgpt_stand_in(tokenizer, bytes, character.size, out + size);
        after_word = takes_spaces(character);
        gap = false;
    }
    return size;
}

size_t esptgpt_fold(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length, uint8_t *out) {
    size_t size = fold_words(tokenizer, text, length, false, out);
    /* ":)" and ":(" are questions too. */
    return size ? size : fold_words(tokenizer, text, length, true, out);
}
