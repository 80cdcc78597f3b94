/* The virtual board on Linux and macOS. */
#define _POSIX_C_SOURCE 200809L
#include "system.h"

#ifndef _WIN32
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

FILE *system_open_argument(char **arguments) { return fopen(arguments[1], "rb"); }

int system_read(uint8_t *bytes, size_t capacity, int milliseconds) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, milliseconds) <= 0) return PORT_NOTHING;
    ssize_t count = read(STDIN_FILENO, bytes, capacity);
    return count > 0 ? (int)count : PORT_CLOSED;
}

void port_write(const char *bytes, size_t count) {
    while (count) {
        ssize_t written = write(STDOUT_FILENO, bytes, count);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) exit(EXIT_SUCCESS);
        bytes += written;
        count -= (size_t)written;
    }
}

uint32_t port_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * SYSTEM_TICKS_PER_SECOND +
           (uint32_t)now.tv_nsec / (1000000000 / SYSTEM_TICKS_PER_SECOND);
}

static struct {
    pthread_mutex_t lock;
    pthread_cond_t bell;
    bool rung;
} sleepers[2] = {{PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
                 {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false}};

void handover_sleep(handover_side_t side) {
    pthread_mutex_lock(&sleepers[side].lock);
    if (!sleepers[side].rung) pthread_cond_wait(&sleepers[side].bell, &sleepers[side].lock);
    sleepers[side].rung = false;
    pthread_mutex_unlock(&sleepers[side].lock);
}

void handover_wake(handover_side_t side) {
    pthread_mutex_lock(&sleepers[side].lock);
    sleepers[side].rung = true;
    pthread_mutex_unlock(&sleepers[side].lock);
    pthread_cond_signal(&sleepers[side].bell);
}

static void *serve(void *handover) {
    handover_serve(handover);
    return NULL;
}

bool system_start_helper(handover_t *handover) {
    pthread_t thread;
    return pthread_create(&thread, NULL, serve, handover) == 0 && pthread_detach(thread) == 0;
}
#endif
