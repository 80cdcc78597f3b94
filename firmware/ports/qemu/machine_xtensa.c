/* The ESP32's and the S3's instruction sets, on QEMU's "lx200" machine with a de233_fpu core. */
#include "modelled.h"

#define SOFT_RESET (*(volatile uint32_t *)0xFD020010)
#define READ(name) \
    __extension__({ uint32_t value; __asm__ volatile("rsr %0, " #name : "=r"(value) : : "memory"); value; })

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
    resumed_at = READ(ccount);
    return cpu->pc;
}

__attribute__((noipa)) static uint32_t uncorrected_count(void) {
    uint32_t now = READ(ccount);
    counted += instructions_since_resuming(now);
    resumed_at = now;
    return counted;
}

static void one_real(void) { __asm__ volatile("nop"); }
static void one_modelled(void) { __asm__ volatile("modelled nop\n done"); }
static void one_multiply(void) { __asm__ volatile("muluh a2, a2, a2" : : : "a2"); }

__attribute__((noipa)) static uint32_t cost_of(void (*work)(void)) {
    uint32_t before = uncorrected_count();
    work();
    return uncorrected_count() - before;
}

uint32_t machine_instructions(void) {
    static uint32_t model_detour, multiply_detour; /* what each adds to the one instruction that it stands for */
    if (!model_detour) {
        model_detour = cost_of(one_modelled) - cost_of(one_real);
        multiply_detour = cost_of(one_multiply) - cost_of(one_real);
    }
    return uncorrected_count() - modelled_count * model_detour - READ(misc0) * multiply_detour;
}

void machine_sleep(uint32_t microseconds) {
    const uint32_t alarm = READ(ccount) + microseconds * CCOUNT_PER_US;
    __asm__ volatile("wsr %0, ccompare0\n rsil a2, 1\n wsr %1, intenable\n waiti 0"
                     :
                     : "r"(alarm), "r"(TIMER_INTERRUPT)
                     : "a2", "memory");
}

/* QEMU runs with -no-reboot. */
void machine_power_off(void) {
    for (;;) SOFT_RESET = RESET_KEY;
}
