/* The input's first byte chooses a model, and the rest is typed. Whatever comes back must be a line of the protocol.
 * The models are the files 0 and 1 in the folder FUZZ_MODELS; the third choice is none at all. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "port.h"

enum { MODELS = 2, MODEL_BYTES = 1 << 16, POOL_BYTES = 1 << 15, STEPS_UNTIL_TYPING = 20, CONTROL_C = 3 };

static const uint8_t *input, *input_end;
static int steps;

int port_read(bool wait) {
    if (!wait && ++steps < STEPS_UNTIL_TYPING) return PORT_NOTHING;
    steps = 0;
    if (input == input_end) return wait ? PORT_CLOSED : CONTROL_C;
    return *input++ == 0xFF && wait ? PORT_NOTHING : input[-1];
}

static char line_start, previous;

void port_write(const char *bytes, size_t count) {
    for (; count--; previous = *bytes++) {
        if (previous == '\n') line_start = *bytes;
        assert(line_start && strchr("[#>|\r", line_start));
        assert((previous == '\r') == (*bytes == '\n'));
        assert((uint8_t)*bytes >= ' ' || (*bytes && strchr(line_start == '>' ? "\r\n\t\b" : "\r\n\t", *bytes)));
    }
}

uint32_t port_ticks(void) {
    static uint32_t ticks;
    return ticks += 123456789;
}

uint32_t port_entropy(void) { return 1; }

void port_yield(void) {}

static esptgpt_segment_t models[MODELS];

int LLVMFuzzerInitialize(int *argument_count, char ***arguments) {
    (void)argument_count;
    (void)arguments;
    for (int model = 0; model < MODELS; model++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d", getenv("FUZZ_MODELS"), model);
        FILE *file = fopen(path, "rb");
        void *data = malloc(MODEL_BYTES);
        models[model] = (esptgpt_segment_t){data, 0, fread(data, 1, MODEL_BYTES, file), false};
        fclose(file);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t pool[POOL_BYTES];
    if (!size) return 0;
    int model = data[0] % (MODELS + 1);
    port_t port = {.name = "fuzz", .reset = "power", .ticks_per_second = 240000000, .region_count = 1};
    port.regions[0] = (esptgpt_region_t){pool, sizeof pool, ESPTGPT_SRAM};
    if (model < MODELS) port.segments[port.segment_count++] = models[model];
    input = data + 1;
    input_end = data + size;
    steps = 0;
    previous = '\n';
    console_run(&port);
    return 0;
}
