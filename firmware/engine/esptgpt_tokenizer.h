/* Text to tokens and back, from a section of the model file that is read in place. See docs/tokenizer.md. */
#ifndef ESPTGPT_TOKENIZER_H
#define ESPTGPT_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "esptgpt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ESPTGPT_TOO_LONG ((size_t)-1)

enum { ESPTGPT_NO_TOKEN = 0xFFFF, ESPTGPT_MAX_PIECE = 128 };

/* core/tokenizer.py holds the same numbers. */
enum {
    ESPTGPT_BY_CHARACTER = 1,   /* merging starts from characters, not bytes */
    ESPTGPT_SPLIT_SPACES = 2,   /* a word ends before a space, as in SentencePiece */
    ESPTGPT_SPLIT_KINDS = 4,    /* or where the kind of character changes, as in GPT-2, */
    ESPTGPT_SPLIT_DIGITS = 8,   /* and then each digit may stand alone */
    ESPTGPT_LEADING_SPACE = 16, /* a text gains a space in front, */
    ESPTGPT_UNLESS_SPACED = 32, /* perhaps only if it has none */
    ESPTGPT_FOLDS = 64,         /* prompts are questions, and are folded */
    ESPTGPT_RANKED = 128        /* merges go by a table of ranks, not by token number */
};

typedef struct {
    uint16_t vocab, start, stop; /* stop is ESPTGPT_NO_TOKEN if there is none */
    uint16_t first_byte;         /* the first of 256 tokens that spell unknown characters, or ESPTGPT_NO_TOKEN */
    uint32_t rules, slot_count, kind_count, stand_in_count;
    const uint32_t *offsets;   /* [vocab + 1] into text */
    const uint32_t *kinds;     /* [kind_count] first code point << 8 | kind, ascending */
    const uint32_t *stand_ins; /* [stand_in_count] code point << 16 | its stand-in, ascending */
    const uint16_t *slots;     /* [slot_count] hash table of the tokens that text can become */
    const uint16_t *ranks;     /* [vocab] or NULL; the lowest merges first */
    const uint8_t *text;
} esptgpt_tokenizer_t;

/* Checks the section, which starts on a 4-byte boundary and must stay where it is. Padding may follow it. */
esptgpt_status_t esptgpt_tokenizer_open(esptgpt_tokenizer_t *tokenizer, const void *section, size_t size,
                                        uint32_t vocab);

/* Encodes a prompt of any bytes, folding it first if the tokenizer folds, and gives the number of tokens. All of
 * `tokens` is working space: unless its capacity exceeds `length`, the result is ESPTGPT_TOO_LONG. */
size_t esptgpt_encode(const esptgpt_tokenizer_t *tokenizer, const char *text, size_t length, bool starts_text,
                      uint16_t *tokens, size_t capacity);

/* The same without folding, for text that is not a question. */
size_t esptgpt_encode_verbatim(const esptgpt_tokenizer_t *tokenizer, const char *text, size_t length, bool starts_text,
                               uint16_t *tokens, size_t capacity);

/* A token's bytes, which need not be whole characters; none for a special token. */
const uint8_t *esptgpt_piece(const esptgpt_tokenizer_t *tokenizer, uint16_t token, bool starts_text, size_t *length);

#ifdef __cplusplus
}
#endif
#endif
