/* The firmware in QEMU. */
#include "board.h"
#include "machine.h"

static void share_in_turn(void *cores, esptgpt_job_t *job, void *argument) {
    (void)cores;
    job(argument, 0);
    job(argument, 1);
}

int port_read(bool wait) {
    int byte = machine_read(wait ? PORT_WAIT_MS : 0);
    return byte < 0 ? PORT_NOTHING : byte;
}

void port_write(const char *bytes, size_t count) { machine_write(bytes, count); }

uint32_t port_ticks(void) { return machine_instructions(); }

/* Emulated time is the same on every run, until it has waited for someone to type. */
uint32_t port_entropy(void) { return machine_instructions(); }

void port_yield(void) {}

int main(void) {
    static port_t port;
    board_describe(&port, share_in_turn);
    console_run(&port);
    return 0;
}
