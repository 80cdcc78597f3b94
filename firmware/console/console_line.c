/* Reading a line from a terminal, with echo and backspace. */
#include "console.h"

enum { CONTROL_C = 3, ESCAPE = 27, DELETE = 127 };

/* Skips the LF of a CR LF, and the zero bytes that a port gives as it opens. */
static int next_key(console_line_t *line, bool wait) {
    for (;;) {
        int key = port_read(wait);
        if (key < 0) return key;
        bool ignored = key == 0 || (key == '\n' && line->after_return);
        line->after_return = key == '\r';
        if (!ignored) return key;
    }
}

/* An arrow key sends ESC [ A or ESC O A, which is no part of the prompt. */
static bool is_in_escape(console_line_t *line, int key) {
    bool inside = key == ESCAPE || line->escape != ESCAPE_NONE;
    bool goes_on = line->escape == ESCAPE_BEGUN ? key == '[' || key == 'O' : key < '@';
    line->escape = key == ESCAPE ? ESCAPE_BEGUN : inside && goes_on ? ESCAPE_PARAMETERS : ESCAPE_NONE;
    return inside;
}

static void erase_character(console_line_t *line) {
    if (!line->length) return;
    do line->length--;
    while (line->length && (line->text[line->length] & 0xC0) == 0x80);
    print_text("\b \b");
}

static void edit(console_line_t *line, int key) {
    if (is_in_escape(line, key)) return;
    if (key == '\b' || key == DELETE) {
        erase_character(line);
    } else if (line->length == CONSOLE_LINE_BYTES) {
        line->overflowed = true;
    } else if (key >= ' ' || key == '\t') {
        line->text[line->length++] = (char)key;
        print_char((char)key);
    }
}

static bool ends_line(int key) { return key == '\r' || key == '\n' || key == CONTROL_C; }

console_input_t line_read(console_line_t *line) {
    for (;;) {
        int key = line->held == PORT_NOTHING ? next_key(line, false) : line->held;
        line->held = PORT_NOTHING;
        if (key < 0) {
            print_flush();
            key = next_key(line, true);
        }
        if (key < 0) return key == PORT_CLOSED ? LINE_CLOSED : LINE_SILENT;
        if (ends_line(key)) {
            line->text[line->length] = '\0';
            return key == CONTROL_C ? LINE_CANCELLED : LINE_WHOLE;
        }
        edit(line, key);
    }
}

void line_clear(console_line_t *line) {
    line->length = 0;
    line->overflowed = false;
    line->escape = ESCAPE_NONE;
}

bool line_interrupts(console_line_t *line) {
    int key = next_key(line, false);
    if (key < 0) return false;
    if (!ends_line(key)) line->held = key; /* Enter would otherwise start the next answer at once */
    return true;
}
