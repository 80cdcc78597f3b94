/* /bench: the engine's speed, and the bandwidth of the flash. */
#include "console.h"

enum { DEFAULT_TOKENS = 256, MOST_TOKENS = 1000000 };
enum { PROBE_BYTES = 256 * 1024, CACHE_LINE = 32 }; /* the probe is four times the largest cache */

#define FNV_BASIS 2166136261u
#define FNV_PRIME 16777619u

typedef struct {
    uint64_t ticks, flash_bytes, psram_bytes;
    uint32_t tokens, digest;
} tally_t;

static void timed_step(esptgpt_t *gpt, tally_t *tally) {
    const esptgpt_info_t before = gpt->info;
    const char *piece = "";
    uint32_t start = port_ticks();
    esptgpt_next(gpt, &piece);
    tally->ticks += port_ticks() - start;
    tally->tokens += gpt->info.generated - before.generated;
    tally->flash_bytes += gpt->info.flash_bytes - before.flash_bytes;
    tally->psram_bytes += gpt->info.psram_bytes - before.psram_bytes;
    while (*piece) tally->digest = (tally->digest ^ (uint8_t)*piece++) * FNV_PRIME;
}

/* False if interrupted. */
static bool generate(console_t *console, uint32_t tokens, tally_t *tally) {
    esptgpt_t *gpt = &console->gpt;
    const esptgpt_sampling_t settings = gpt->sampling;
    gpt->sampling = console->defaults;
    gpt->sampling.temperature = 0;
    gpt->sampling.tokens = 0;
    gpt->sampling.ignore_stop = 1;
    esptgpt_prompt(gpt, "");
    while (tally->tokens < tokens && !line_interrupts(&console->line)) {
        port_yield();
        timed_step(gpt, tally);
    }
    esptgpt_prompt(gpt, "");
    gpt->sampling = settings;
    return tally->tokens >= tokens;
}

static uint32_t ticks_to_read(const volatile uint32_t *words) {
    uint32_t start = port_ticks();
    for (size_t offset = 0; offset < PROBE_BYTES; offset += CACHE_LINE) (void)words[offset / sizeof *words];
    return port_ticks() - start;
}

static void print_flash_bandwidth(const port_t *port) {
    if (!port->ticks_per_second || port->segments[0].size < PROBE_BYTES) return;
    ticks_to_read(port->segments[0].data); /* pushes the model's start out of the cache */
    print_rate("flash_bytes_per_second", PROBE_BYTES, ticks_to_read(port->segments[0].data), port->ticks_per_second);
}

void command_bench(console_t *console, char *arguments) {
    uint32_t tokens = DEFAULT_TOKENS;
    take_spaces(&arguments);
    if (*arguments && !(take_number(&arguments, 0, MOST_TOKENS, &tokens) && tokens)) {
        print_error("bad_value", "Give 1 to 1000000 tokens, as in /bench 256");
        return;
    }
    print_flush();
    tally_t tally = {.digest = FNV_BASIS};
    bool finished = generate(console, tokens, &tally);
    print_text("[bench]");
    print_field("reason", finished ? "limit" : "interrupted");
    print_number("tokens", tally.tokens);
    print_number("ticks", tally.ticks);
    print_number("ticks_per_second", console->port->ticks_per_second);
    print_rate("tokens_per_second", tally.tokens, tally.ticks, console->port->ticks_per_second);
    print_number("flash_bytes", tally.flash_bytes);
    print_number("psram_bytes", tally.psram_bytes);
    print_hex("digest", tally.digest);
    print_flash_bandwidth(console->port);
    print_record_end();
}
