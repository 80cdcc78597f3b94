/* What the tokenizer does to text before it merges: reading characters, cutting words and folding questions. */
#ifndef ESPTGPT_WORDS_H
#define ESPTGPT_WORDS_H

#include "esptgpt_tokenizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes in the character that a text, not empty, starts with. A byte that is not UTF-8 counts as a character. */
size_t esptgpt_character_size(const uint8_t *text, size_t length);

/* The bytes in the word that a text, not empty, starts with. */
size_t esptgpt_word_size(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length);

/* Writes the stand-in of a character, or else the character itself, and gives its size, which is at most `size`. */
size_t esptgpt_stand_in(const esptgpt_tokenizer_t *tokenizer, const uint8_t *character, size_t size, uint8_t *out);

/* Writes a question without its case, punctuation and spacing, and gives its size, which is at most length + 1. */
size_t esptgpt_fold(const esptgpt_tokenizer_t *tokenizer, const uint8_t *text, size_t length, uint8_t *out);

#ifdef __cplusplus
}
#endif
#endif
