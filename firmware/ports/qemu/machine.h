/* QEMU's machines, for any freestanding program: main runs, and the emulator exits when it returns. */
#ifndef MACHINE_H
#define MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int main(void);

void machine_write(const char *bytes, size_t count);

/* Writes " name=value". */
void machine_report(const char *name, uint64_t value);

void machine_print(const char *text);

/* The next byte from the serial port, or -1 if none comes within about that time. The host idles meanwhile. */
int machine_read(uint32_t milliseconds);

/* Instructions as the real chip would count them. It wraps around, and jumps while the machine idles. */
uint32_t machine_instructions(void);

/* Has device/emulator.py start or stop recording the address of every instruction. */
void machine_trace(bool on);

/* Stops the program with a message that fails its run. */
__attribute__((noreturn)) void machine_fault(const char *cause, uint32_t pc, uint32_t address);

/* The layout of RAM, from machine.ld. On the ESP32 the third takes only aligned 32-bit accesses. */
extern uint8_t machine_psram[], machine_flash[], machine_words_only[], machine_end[];

/* Between machine.c and the file for the architecture. */
__attribute__((noreturn)) void machine_start(void);
__attribute__((noreturn)) void machine_power_off(void);
void machine_sleep(uint32_t microseconds);

#endif
