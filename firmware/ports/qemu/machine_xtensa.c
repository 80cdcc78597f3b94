/* The ESP32's and the S3's instruction sets, on QEMU's "lx200" machine with a de233_fpu core. */
#include "modelled.h"

#define SOFT_RESET (*(volatile uint32_t *)0xFD020010)
#define READ(name) \
    __extension__({ uint32_t value; __asm__ volatile("rsr %0, " #name : "=r"(value) : : "memory"); value; })
#define WRITE(name, value) __asm__ volatile("wsr %0, " #name : : "r"(value) : "memory")

enum { CCOUNT_PER_US = 40, TIMER_INTERRUPT = 1 << 6, RESET_KEY = 0xDEAD };

typedef struct {
    uint32_t next; /* the address after the instruction */
    struct {
        step_t *run;
        int16_t operands[4];
    } steps[]; /* until one whose `run` is NULL */
} instruction_t;

/* Time runs for the program, and stands still for the model. */
static uint32_t counted, resumed_at, modelled_count;

/* An instruction takes 64 ns and CCOUNT ticks every 25, so rounding gives the exact number. */
static inline uint32_t instructions_since_resuming(uint32_t now) {
    uint32_t ticks = now - resumed_at;
    return (ticks >> 6) * 25 + (((ticks & 63) * 25 + 32) >> 6);
}

/* Returns where the program goes on. Outside its two readings of CCOUNT, it always runs the same instructions. */
uint32_t modelled_run(cpu_t *cpu, const instruction_t *instruction) {
    counted += instructions_since_resuming(READ(ccount));
    modelled_count++;
    cpu->pc = instruction->next;
    for (int i = 0; instruction->steps[i].run; i++) {
        const int16_t *operands = instruction->steps[i].operands;
        instruction->steps[i].run(cpu, operands[0], operands[1], operands[2], operands[3]);
    }
    /* Only falling through to the end of a hardware loop repeats it, and we are about to jump there. */
    if (cpu->pc == READ(lend) && READ(lcount)) {
        WRITE(lcount, READ(lcount) - 1);
        cpu->pc = READ(lbeg);
    }
    resumed_at = READ(ccount);
    return cpu->pc;
}

__attribute__((noipa)) static uint32_t uncorrected_count(void) {
    uint32_t now = READ(ccount);
    counted += instructions_since_resuming(now);
    resumed_at = now;
    return counted;
}

static void real_nop(void) { __asm__ volatile("nop"); }
static void modelled_nop(void) { __asm__ volatile("modelled_nop"); }

__attribute__((noipa)) static uint32_t cost_of(void (*work)(void)) {
    uint32_t before = uncorrected_count();
    work();
    return uncorrected_count() - before;
}

uint32_t machine_instructions(void) {
    static uint32_t detour; /* what getting into and out of the model adds to one instruction */
    if (!detour) detour = cost_of(modelled_nop) - cost_of(real_nop);
    return uncorrected_count() - modelled_count * detour;
}

void machine_sleep(uint32_t microseconds) {
    WRITE(ccompare0, READ(ccount) + microseconds * CCOUNT_PER_US);
    __asm__ volatile("rsil a2, 1\n wsr %0, intenable\n waiti 0" : : "r"(TIMER_INTERRUPT) : "a2", "memory");
}

/* QEMU runs with -no-reboot. */
void machine_power_off(void) {
    for (;;) SOFT_RESET = RESET_KEY;
}
