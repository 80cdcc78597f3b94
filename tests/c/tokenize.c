/* Encodes a text from flash on an emulated chip, and prints a digest of its tokens. */
#include "esptgpt_tokenizer.h"
#include "machine.h"

typedef struct {
    uint32_t vocab, section_size, text_size;
    uint8_t section_then_text[];
} job_t;

int main(void) {
    const job_t *job = (const job_t *)machine_flash;
    const char *text = (const char *)job->section_then_text + job->section_size;
    uint16_t *tokens = (uint16_t *)machine_psram;
    esptgpt_tokenizer_t tokenizer;
    if (esptgpt_tokenizer_open(&tokenizer, job->section_then_text, job->section_size, job->vocab)) return 1;
    size_t count = esptgpt_encode(&tokenizer, text, job->text_size, true, tokens, job->text_size + 1);
    uint32_t digest = 0;
    for (size_t i = 0; i < count; i++) digest += (uint32_t)(i + 1) * tokens[i];
    machine_report("count", count);
    machine_report("digest", digest);
    machine_print("\n");
    return 0;
}
