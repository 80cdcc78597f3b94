/* The ESP32-C3's instruction set, on QEMU's "virt" machine with a nanosecond an instruction. */
#include "machine.h"

#define TIME (*(volatile uint64_t *)0x0200BFF8)
#define ALARM (*(volatile uint64_t *)0x02004000)
#define POWER (*(volatile uint32_t *)0x00100000)
#define WITH_CSRS(text) ".option push\n .option arch, +zicsr\n" text "\n .option pop\n"

enum { TIME_PER_US = 10, TIMER_INTERRUPT = 1 << 7, POWER_OFF = 0x5555 };

__asm__(".section .start, \"ax\"\n .global _start\n"
        "_start: la sp, stack_top\n la t0, 1f\n" WITH_CSRS("csrw mtvec, t0") "j machine_start\n"
        ".balign 4\n"
        "1:" WITH_CSRS("csrr a1, mepc\n csrr a2, mtval") "la a0, 2f\n j machine_fault\n"
        "2: .asciz \"exception\"\n .balign 4\n .text");

uint32_t machine_instructions(void) {
    uint32_t count;
    __asm__ volatile(WITH_CSRS("csrr %0, minstret") : "=r"(count));
    return count;
}

/* With interrupts off as a whole, the timer wakes the core but takes no trap. */
void machine_sleep(uint32_t microseconds) {
    ALARM = TIME + microseconds * TIME_PER_US;
    __asm__ volatile(WITH_CSRS("csrw mie, %0") "wfi" : : "r"(TIMER_INTERRUPT));
}

void machine_power_off(void) {
    for (;;) POWER = POWER_OFF;
}
