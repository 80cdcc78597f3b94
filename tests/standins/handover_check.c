/* Many jobs through the hand-over, on real threads. Their data is unguarded, for ThreadSanitizer to judge. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "system.h"

enum { ROUNDS = 3000 };

static pthread_t leader;
static long round_number, sums[2], helped, half_begun;

static void job(void *argument, int half) {
    sums[half] += *(long *)argument;
    if (half == 1) {
        helped += !pthread_equal(pthread_self(), leader);
        __atomic_store_n(&half_begun, round_number, __ATOMIC_RELAXED);
        if (round_number % 30 == 0) usleep(1000); /* so that the leader falls asleep */
    } else if (round_number % 3 == 0) { /* so that a lost wake-up hangs, instead of being covered by the leader */
        while (__atomic_load_n(&half_begun, __ATOMIC_RELAXED) != round_number) sched_yield();
    }
}

int main(void) {
    static handover_t handover;
    leader = pthread_self();
    if (!system_start_helper(&handover)) return 1;
    for (round_number = 1; round_number <= ROUNDS; round_number++) {
        long addend = round_number;
        if (round_number % 21 == 0) usleep(1000); /* so that the helper falls asleep */
        handover_share(&handover, job, &addend);
        if (sums[0] != sums[1]) return 1;
    }
    printf("%ld %ld\n", sums[1], helped);
    return 0;
}
