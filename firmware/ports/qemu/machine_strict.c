/* Checked loads and stores, for strict.inc. A negative width extends the sign. */
#include "modelled.h"

static void *checked(const cpu_t *cpu, uint32_t address, int width) {
    bool words_only = address >= (uintptr_t)machine_words_only && address < (uintptr_t)machine_end;
    if (words_only && (width != 4 || address % 4)) machine_fault("narrow access to word-only memory", cpu->pc, address);
    return (void *)address;
}

void model_load(cpu_t *cpu, int at, int as, int offset, int width) {
    const void *data = checked(cpu, cpu->a[as] + (uint32_t)offset, width);
    cpu->a[at] = width == 4    ? *(const uint32_t *)data
                 : width == 1  ? *(const uint8_t *)data
                 : width == 2  ? *(const uint16_t *)data
                               : (uint32_t)*(const int16_t *)data;
}

void model_store(cpu_t *cpu, int at, int as, int offset, int width) {
    void *data = checked(cpu, cpu->a[as] + (uint32_t)offset, width);
    if (width == 4) *(uint32_t *)data = cpu->a[at];
    else if (width == 2) *(uint16_t *)data = (uint16_t)cpu->a[at];
    else *(uint8_t *)data = (uint8_t)cpu->a[at];
}
