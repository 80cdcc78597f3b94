/* The parts of the serial console; docs/protocol.md says what it speaks. Like the engine, it needs no libc. */
#ifndef CONSOLE_H
#define CONSOLE_H

#include "port.h"

enum {
    CONSOLE_PROMPT_BYTES = ESPTGPT_DEFAULT_PROMPT_BYTES,
    CONSOLE_LINE_BYTES = 2 * CONSOLE_PROMPT_BYTES + sizeof "/prompt 1024 " /* a prompt of nothing but \n */
};

typedef struct {
    const char *code;
    const char *advice;
} console_fault_t;

typedef struct {
    char text[CONSOLE_LINE_BYTES + 1];
    size_t length;
    bool overflowed;
    bool after_return; /* so that CR LF ends one line */
    enum { ESCAPE_NONE, ESCAPE_BEGUN, ESCAPE_PARAMETERS } escape;
    int held; /* the byte that stopped an answer, or PORT_NOTHING */
} console_line_t;

typedef struct {
    bool fixed; /* every text starts from `value`, instead of a new seed */
    uint32_t value;
} console_seed_t;

typedef struct {
    const port_t *port;
    esptgpt_t gpt;
    bool opened;
    const console_fault_t *fault; /* NULL if the board can generate */
    const char *self_check;
    esptgpt_sampling_t defaults;
    console_seed_t seed;
    console_line_t line;
} console_t;

/* console_print.c. Output gathers until it is flushed. */
void print_flush(void);
void print_char(char byte);
void print_text(const char *text);
void print_line(const char *text);
void print_field(const char *name, const char *value);
void print_number(const char *name, uint64_t value);
void print_thousandths(const char *name, uint64_t value);
void print_hex(const char *name, uint32_t value);
void print_rate(const char *name, uint32_t count, uint64_t ticks, uint32_t ticks_per_second);
void print_record_end(void);
void print_error(const char *code, const char *advice);

/* console_line.c */
typedef enum { LINE_WHOLE, LINE_CANCELLED, LINE_SILENT, LINE_CLOSED } console_input_t;
console_input_t line_read(console_line_t *line);
void line_clear(console_line_t *line);
bool line_interrupts(console_line_t *line);

/* console_parse.c. Each `take` moves the cursor past what it matched, and only if it matched. */
bool take_word(char **cursor, const char *word);
bool take_number(char **cursor, unsigned decimals, uint32_t most, uint32_t *number);
void take_spaces(char **cursor);
bool unescape(char *text, size_t *length);

/* console_boot.c */
void console_boot(console_t *console);
void print_identity(const console_t *console);
void print_fault(const console_t *console);

/* The commands. Each ends by printing its closing record. */
void command_set(console_t *console, char *arguments);
void command_defaults(console_t *console, char *arguments);
void command_text(console_t *console, char *text);
void command_prompt(console_t *console, char *arguments);
void command_append(console_t *console, char *arguments);
void command_more(console_t *console, char *arguments);
void command_bench(console_t *console, char *arguments);

#endif
