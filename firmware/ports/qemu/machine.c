/* The serial port, and a program's start and end. */
#include "machine.h"

#ifdef __riscv
#define UART ((volatile uint8_t *)0x10000000)
#else
#define UART ((volatile uint32_t *)0xFD050020)
#endif

enum { UART_DATA = 0, UART_STATUS = 5, UART_RECEIVED = 0x01, UART_ROOM = 0x20 };
enum { SHORTEST_NAP_US = 50, LONGEST_NAP_US = 10000, DIGITS = 20 };

void machine_write(const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        while (!(UART[UART_STATUS] & UART_ROOM)) {}
        UART[UART_DATA] = (uint8_t)bytes[i];
    }
}

void machine_print(const char *text) {
    for (; *text; text++) machine_write(text, 1);
}

void machine_report(const char *name, uint64_t value) {
    char digits[DIGITS], *first = digits + DIGITS;
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    machine_print(" ");
    machine_print(name);
    machine_print("=");
    machine_write(first, (size_t)(digits + DIGITS - first));
}

int machine_read(uint32_t milliseconds) {
    /* The UART holds one byte, so short naps keep a line flowing, and long ones spare the host. */
    for (uint32_t slept = 0, nap = SHORTEST_NAP_US; !(UART[UART_STATUS] & UART_RECEIVED); slept += nap) {
        if (slept / 1000 >= milliseconds) return -1;
        machine_sleep(nap);
        if (nap < LONGEST_NAP_US) nap *= 2;
    }
    return (uint8_t)UART[UART_DATA];
}

void machine_trace(bool on) {
    machine_print(on ? "[trace] on\n" : "[trace] off\n");
    while (machine_read(1000) < 0) {}
    machine_print("\n[trace] ready\n");
}

void machine_fault(const char *cause, uint32_t pc, uint32_t address) {
    machine_print("\n[crash] ");
    machine_print(cause);
    machine_report("pc", pc);
    machine_report("address", address);
    machine_print("\n");
    machine_power_off();
}

void machine_start(void) {
    int status = main();
    machine_print("\n[exit]");
    machine_report("status", (uint32_t)status);
    machine_print("\n");
    machine_power_off();
}
