/* Sharing a job with a second core: an esptgpt_share_t for every port that has one. */
#ifndef HANDOVER_H
#define HANDOVER_H

#include "esptgpt.h"

typedef enum { HANDOVER_LEADER, HANDOVER_HELPER } handover_side_t;

/* Starts as all zeros. */
typedef struct {
    uint32_t state;
    uint32_t asleep[2];
    esptgpt_job_t *job;
    void *argument;
} handover_t;

/* The leader's side; `handover` points to a handover_t. */
void handover_share(void *handover, esptgpt_job_t *job, void *argument);

/* The whole life of the helper's thread. */
void handover_serve(handover_t *handover);

/* The port defines these. A wake that comes before the sleep ends that sleep; a sleep may also end for no reason. */
void handover_sleep(handover_side_t side);
void handover_wake(handover_side_t side);

#endif
