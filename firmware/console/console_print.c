/* Text and numbers for the console, without printf. */
#include "console.h"

/* Gathered, since each write costs a lock on a board and a system call on a PC. */
static char gathered[128];
static size_t gathered_count;
static uint32_t line_sum; /* of the bytes since the last line feed */

void print_flush(void) {
    if (gathered_count) port_write(gathered, gathered_count);
    gathered_count = 0;
}

void print_char(char byte) {
    if (gathered_count == sizeof gathered) print_flush();
    gathered[gathered_count++] = byte;
    line_sum = byte == '\n' ? 0 : line_sum + (uint8_t)byte;
}

void print_text(const char *text) {
    while (*text) print_char(*text++);
}

void print_line(const char *text) {
    print_text(text);
    print_text("\r\n");
}

void print_field(const char *name, const char *value) {
    print_char(' ');
    print_text(name);
    print_char('=');
    print_text(value);
}

/* Leaves the quotient in place and returns the remainder. The emulated builds have no library to do it. */
static uint64_t divide(uint64_t *number, uint64_t divisor) {
    uint64_t remainder = 0;
    for (int bit = 0; bit < 64; bit++) {
        remainder = remainder << 1 | *number >> 63;
        *number <<= 1;
        if (remainder >= divisor) {
            remainder -= divisor;
            *number |= 1;
        }
    }
    return remainder;
}

static void print_digits(const char *name, uint64_t value, unsigned base, int least_digits, int decimals) {
    char digits[24];
    char *first = digits + sizeof digits;
    *--first = '\0';
    for (int count = 0; value || count < least_digits; count++) {
        if (count && count == decimals) *--first = '.';
        *--first = "0123456789abcdef"[divide(&value, base)];
    }
    print_field(name, first);
}

void print_number(const char *name, uint64_t value) { print_digits(name, value, 10, 1, 0); }

void print_thousandths(const char *name, uint64_t value) { print_digits(name, value, 10, 4, 3); }

void print_hex(const char *name, uint32_t value) { print_digits(name, value, 16, 8, 0); }

/* How many a second; nothing where ticks are not time. */
void print_rate(const char *name, uint32_t count, uint64_t ticks, uint32_t ticks_per_second) {
    for (; count >> 20; count >>= 1) ticks >>= 1; /* keeps the product below within 64 bits */
    if (!count || !ticks || !ticks_per_second) return;
    uint64_t rate = (uint64_t)(count * 1000) * ticks_per_second;
    divide(&rate, ticks);
    print_thousandths(name, rate);
}

/* A UART checks nothing, and a figure that has lost a digit is still a figure. */
void print_record_end(void) {
    print_number("sum", line_sum);
    print_line("");
}

void print_error(const char *code, const char *advice) {
    print_text("[error]");
    print_field("code", code);
    print_text(" # ");
    print_line(advice);
}
