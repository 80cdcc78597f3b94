/* What the virtual board needs from an operating system, beside port.h's clock and handover.h's sleep. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stdio.h>

#include "handover.h"
#include "port.h"

enum { SYSTEM_TICKS_PER_SECOND = 10000000 };

/* Opens the file that the program's first argument names, whatever script that is in; NULL on failure. */
FILE *system_open_argument(char **arguments);

/* Gives the number of bytes read from standard input within the time, or PORT_NOTHING or PORT_CLOSED. */
int system_read(uint8_t *bytes, size_t capacity, int milliseconds);

/* Runs handover_serve on a new thread; false on failure. */
bool system_start_helper(handover_t *handover);

#endif
