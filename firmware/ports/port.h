/* All that the console needs from a machine. A port fills in a port_t, calls console_run, and defines the rest. */
#ifndef PORT_H
#define PORT_H

#include "esptgpt.h"

enum { PORT_MAX_SEGMENTS = 2 };

typedef struct {
    const char *name;          /* "idf", "pc" or "qemu" */
    const char *reset;         /* why the machine started, in one word: "power", "brownout", "panic"... */
    uint32_t ticks_per_second; /* 0 where ticks count instructions instead of time */
    esptgpt_segment_t segments[PORT_MAX_SEGMENTS];
    size_t segment_count; /* 0 if the model could not be mapped */
    esptgpt_region_t regions[ESPTGPT_MAX_REGIONS];
    size_t region_count;
    esptgpt_share_t *share; /* NULL for one core */
    void *cores;
} port_t;

/* Checks the model, and speaks docs/protocol.md until the input is closed. */
void console_run(const port_t *port);

enum { PORT_NOTHING = -1, PORT_CLOSED = -2 };

/* The next byte of input. With `wait` it may sleep first, for about PORT_WAIT_MS or until a byte comes. */
enum { PORT_WAIT_MS = 3000 };
int port_read(bool wait);

/* Sends bytes untranslated and promptly. With nobody listening it drops them, and never waits for long. */
void port_write(const char *bytes, size_t count);

/* A counter that wraps around, though not within one step of the engine. */
uint32_t port_ticks(void);

/* Differs from boot to boot. */
uint32_t port_entropy(void);

/* Called between steps of the engine, outside the timing, so that other tasks and the watchdog get their turn. */
void port_yield(void);

#endif
