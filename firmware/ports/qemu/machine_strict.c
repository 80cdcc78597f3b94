/* Checked loads and stores, for strict.inc. */
#include "modelled.h"

static void *checked(const cpu_t *cpu, int as, int offset) {
    const uint32_t address = cpu->a[as] + (uint32_t)offset;
    if (address >= (uintptr_t)machine_words_only && address < (uintptr_t)machine_end)
        machine_fault("narrow access to word-only memory", cpu->pc, address);
    return (void *)address;
}

#define LOAD(name, type) \
    void name(cpu_t *cpu, int at, int as, int offset) { cpu->a[at] = (uint32_t)*(type *)checked(cpu, as, offset); }
#define STORE(name, type) \
    void name(cpu_t *cpu, int at, int as, int offset) { *(type *)checked(cpu, as, offset) = (type)cpu->a[at]; }

LOAD(model_l8ui, uint8_t)
LOAD(model_l16ui, uint16_t)
LOAD(model_l16si, int16_t)
STORE(model_s8i, uint8_t)
STORE(model_s16i, uint16_t)
