#include "handover.h"

/* A token has dozens of jobs and waking a core takes about 10 us, so a side spins before it sleeps. These spins last
 * about 0.2 ms at 240 MHz: less than port_yield's pause, so that the helper's core idles then too. */
enum { SPINS = 5000 };

enum { IDLE, OFFERED, TAKEN };

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)

static void announce(handover_t *handover, uint32_t state, handover_side_t listener) {
    STORE(handover->state, state);
    if (LOAD(handover->asleep[listener])) handover_wake(listener);
}

static void wait_for(handover_t *handover, uint32_t state, handover_side_t side) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (LOAD(handover->state) == state) return;
    }
    /* The flag goes up before the last look, so the other side either is seen or sees the flag. */
    STORE(handover->asleep[side], 1);
    while (LOAD(handover->state) != state) handover_sleep(side);
    STORE(handover->asleep[side], 0);
}

static bool take_offer(handover_t *handover, uint32_t next_state) {
    uint32_t expected = OFFERED;
    return __atomic_compare_exchange_n(&handover->state, &expected, next_state, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

void handover_share(void *cores, esptgpt_job_t *job, void *argument) {
    handover_t *handover = cores;
    handover->job = job;
    handover->argument = argument;
    announce(handover, OFFERED, HANDOVER_HELPER);
    job(argument, 0);
    /* A helper that has not begun by now is busy with something else, so it is quicker to do its half here. */
    if (take_offer(handover, IDLE)) job(argument, 1);
    else wait_for(handover, IDLE, HANDOVER_LEADER);
}

void handover_serve(handover_t *handover) {
    for (;;) {
        wait_for(handover, OFFERED, HANDOVER_HELPER);
        if (!take_offer(handover, TAKEN)) continue;
        handover->job(handover->argument, 1);
        announce(handover, IDLE, HANDOVER_LEADER);
    }
}
