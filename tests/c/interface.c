/* Usage: interface MODEL POOL_BYTES POOL_OFFSET MODEL_OFFSET TOKENS PROMPT. Calls the engine as a sketch would, on
 * memory that ends exactly where it is said to, and prints the text or the error. */
#include <stdio.h>
#include <stdlib.h>

#include "esptgpt.h"

static char *block_ending_after(size_t offset, size_t size) {
    void *block;
    return posix_memalign(&block, ESPTGPT_ALIGNMENT, offset + size) ? NULL : (char *)block + offset;
}

int main(int count, char **arguments) {
    FILE *file = count == 7 ? fopen(arguments[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END)) return 2;
    const size_t model_size = (size_t)ftell(file), pool_size = (size_t)atol(arguments[2]);
    const size_t pool_offset = (size_t)atol(arguments[3]), model_offset = (size_t)atol(arguments[4]);
    char *pool = block_ending_after(pool_offset, pool_size), *model = block_ending_after(model_offset, model_size);
    rewind(file);
    if (fread(model, 1, model_size, file) != model_size || fclose(file)) return 2;

    esptgpt_t gpt;
    const char *piece;
    esptgpt_status_t status = esptgpt_open(&gpt, model, model_size, pool, pool_size);
    if (status == ESPTGPT_OK) status = esptgpt_self_check(&gpt);
    gpt.sampling.tokens = (uint32_t)atol(arguments[5]);
    gpt.sampling.seed = 1;
    if (status == ESPTGPT_OK) status = esptgpt_prompt(&gpt, arguments[6]);
    while (status == ESPTGPT_OK && (status = esptgpt_next(&gpt, &piece)) == ESPTGPT_OK) fputs(piece, stdout);
    if (status != ESPTGPT_DONE) fputs(esptgpt_explain(status), stdout);
    free(pool - pool_offset);
    free(model - model_offset);
    return 0;
}
