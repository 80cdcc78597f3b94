/* The emulated board's memory: regions of the real sizes and no more, and the model in the real segments. */
#ifndef BOARD_H
#define BOARD_H

#include "port.h"

/* Call it once. `share` is used if the plan has two cores; the emulator has one, so it runs the halves in turn. */
void board_describe(port_t *port, esptgpt_share_t *share);

#endif
