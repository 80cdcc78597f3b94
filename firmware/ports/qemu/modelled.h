/* Instructions that QEMU's core lacks. modelled.inc turns each into a list of steps written in C. */
#ifndef MODELLED_H
#define MODELLED_H

#include "machine.h"

/* The registers of the interrupted program; machine_xtensa_start.S knows this layout. */
typedef struct {
    uint32_t a[16];
    uint32_t sar, acclo, acchi;
    uint32_t pc; /* just after the instruction */
} cpu_t;

/* A step's operands are register numbers or constants. */
typedef void step_t(cpu_t *cpu, int first, int second, int third, int fourth);

#endif
