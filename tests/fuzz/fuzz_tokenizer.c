/* The input is a 16-bit vocabulary size, 64 bytes of text and a tokenizer's section. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "esptgpt_tokenizer.h"

enum { TEXT_BYTES = 64, SECTION_FROM = 2 + TEXT_BYTES };

/* Of the exact size, so that AddressSanitizer sees any step beyond it. */
static void *copy(const uint8_t *data, size_t size) { return memcpy(malloc(size), data, size); }

static void spell(const esptgpt_tokenizer_t *tokenizer, uint16_t token, bool starts_text) {
    static volatile uint8_t sink;
    size_t length;
    const uint8_t *piece = esptgpt_piece(tokenizer, token, starts_text, &length);
    assert(length <= ESPTGPT_MAX_PIECE);
    while (length--) sink = sink + *piece++;
}

static void encode(const esptgpt_tokenizer_t *tokenizer, uint32_t vocab, const uint8_t *data, bool starts_text) {
    size_t length = strnlen((const char *)data, TEXT_BYTES);
    char *text = copy(data, length);
    uint16_t *tokens = malloc((length + 1) * sizeof *tokens);
    size_t count = esptgpt_encode(tokenizer, text, length, starts_text, tokens, length + 1);
    assert(count <= length + 1);
    for (size_t i = 0; i < count; i++) assert(tokens[i] < vocab);
    free(tokens);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < SECTION_FROM) return 0;
    uint32_t vocab = data[0] | data[1] << 8;
    void *section = copy(data + SECTION_FROM, size - SECTION_FROM);
    esptgpt_tokenizer_t tokenizer;
    if (esptgpt_tokenizer_open(&tokenizer, section, size - SECTION_FROM, vocab) == ESPTGPT_OK) {
        assert(tokenizer.start < vocab);
        for (int starts_text = 0; starts_text < 2; starts_text++) {
            encode(&tokenizer, vocab, data + 2, starts_text);
            for (uint32_t token = 0; token < vocab; token++) spell(&tokenizer, (uint16_t)token, starts_text);
        }
    }
    free(section);
    return 0;
}
