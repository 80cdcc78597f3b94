/* The firmware on an emulated chip, typed at from a script. It reports how much of its stack it ever used. */
#include "board.h"
#include "machine.h"

enum { PAINTED_WORDS = 4096, OWN_FRAME_WORDS = 32, PAINT = 0x5AC3A53C };

static const char *script = "/help\n/set tokens=40 repeat_penalty=2 top_k=0\nWhat's this? \xC3\xA9\n/more\n/bench 24\n";

int port_read(bool wait) { return !wait ? PORT_NOTHING : *script ? (uint8_t)*script++ : PORT_CLOSED; }

void port_write(const char *bytes, size_t count) { machine_write(bytes, count); }

uint32_t port_ticks(void) { return machine_instructions(); }

uint32_t port_entropy(void) { return 1; }

void port_yield(void) {}

static void share(void *cores, esptgpt_job_t *job, void *argument) {
    (void)cores;
    job(argument, 0);
    job(argument, 1);
}

int main(void) {
    static port_t port;
    board_describe(&port, share);
    volatile uint32_t *top = __builtin_frame_address(0), *word;
    for (word = top - OWN_FRAME_WORDS; word > top - PAINTED_WORDS;) *--word = PAINT;
    console_run(&port);
    while (*word == PAINT) word++;
    machine_report("stack_bytes", (uint32_t)(top - word) * sizeof *word);
    machine_print("\n");
    return 0;
}
