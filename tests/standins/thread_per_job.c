/* In place of handover.c, which may run both halves on one thread and so hide a race between them. */
#include <pthread.h>
#include <stdlib.h>

#include "handover.h"

static void *second_half(void *cores) {
    handover_t *handover = cores;
    handover->job(handover->argument, 1);
    return NULL;
}

void handover_share(void *cores, esptgpt_job_t *job, void *argument) {
    pthread_t thread;
    *(handover_t *)cores = (handover_t){.job = job, .argument = argument};
    if (pthread_create(&thread, NULL, second_half, cores)) abort();
    job(argument, 0);
    pthread_join(thread, NULL);
}

void handover_serve(handover_t *handover) { (void)handover; }
