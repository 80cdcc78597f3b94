/* The engine on the emulated board, reporting the cost of every step to device/bench.py.
 * Its input is a number a line: the context, the tokens wanted, the steps from one traced step to the next (0 for no
 * trace), and the bytes of a prompt, then zero. */
#include "board.h"
#include "machine.h"

enum { FOREVER_MS = 1000000 };

static uint32_t reading_cost; /* of the counter itself, which a board would not read */
static uint32_t handovers, overlapped, tokens_made;

static void share_and_time(void *cores, esptgpt_job_t *job, void *argument) {
    (void)cores;
    uint32_t start = machine_instructions();
    job(argument, 0);
    uint32_t middle = machine_instructions();
    job(argument, 1);
    uint32_t first = middle - start, second = machine_instructions() - middle;
    overlapped += (first < second ? first : second) - reading_cost;
    handovers++;
}

static uint32_t read_number(void) {
    uint32_t number = 0;
    for (int digit; (digit = machine_read(FOREVER_MS)) != '\n';) number = 10 * number + (uint32_t)(digit - '0');
    return number;
}

static esptgpt_status_t step(esptgpt_t *gpt, bool traced) {
    const esptgpt_info_t before = gpt->info;
    const char *piece;
    handovers = overlapped = 0;
    if (traced) machine_trace(true);
    uint32_t start = machine_instructions();
    esptgpt_status_t status = esptgpt_next(gpt, &piece);
    uint32_t instructions = machine_instructions() - start - (1 + 3 * handovers) * reading_cost;
    if (traced) machine_trace(false);
    if (status != ESPTGPT_OK) return status;

    tokens_made += gpt->info.generated - before.generated;
    machine_print("[step]");
    machine_report("instructions", instructions);
    machine_report("overlapped", overlapped);
    machine_report("handovers", handovers);
    machine_report("flash_bytes", gpt->info.flash_bytes - before.flash_bytes);
    machine_report("psram_bytes", gpt->info.psram_bytes - before.psram_bytes);
    machine_report("tokens", gpt->info.generated - before.generated);
    for (; *piece; piece++) machine_report("byte", (uint8_t)*piece);
    machine_print("\n");
    return status;
}

int main(void) {
    static port_t port;
    static esptgpt_t gpt;
    static char prompt[ESPTGPT_DEFAULT_PROMPT_BYTES + 1];
    const uint32_t context = read_number(), tokens = read_number(), trace_interval = read_number();
    for (size_t i = 0; i + 1 < sizeof prompt && (prompt[i] = (char)read_number()); i++) {}

    machine_instructions(); /* the first reading calibrates */
    uint32_t start = machine_instructions();
    reading_cost = machine_instructions() - start;

    board_describe(&port, share_and_time);
    const esptgpt_config_t config = {port.segments, port.segment_count, port.regions, port.region_count,
                                     context, .share = port.share};
    esptgpt_status_t status = esptgpt_open_with(&gpt, &config);
    if (status == ESPTGPT_OK) status = esptgpt_self_check(&gpt);
    gpt.sampling = (esptgpt_sampling_t){.top_p = 1000, .repeat_penalty = 1000, .ignore_stop = 1};
    if (status == ESPTGPT_OK) status = esptgpt_prompt(&gpt, prompt);
    for (uint32_t i = 0; status == ESPTGPT_OK && tokens_made < tokens; i++)
        status = step(&gpt, trace_interval && i % trace_interval == trace_interval / 2);

    machine_print("[kernels] ");
    machine_print(gpt.kernels);
    machine_report("rejected", gpt.info.rejected_kernels);
    machine_print("\n# ");
    machine_print(esptgpt_explain(status));
    return status != ESPTGPT_OK;
}
