/* Words, numbers and escapes in a line. */
#include "console.h"

static bool ends_word(char byte) { return byte == '\0' || byte == ' ' || byte == '='; }

static bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

static char lower(char byte) { return byte >= 'A' && byte <= 'Z' ? (char)(byte - 'A' + 'a') : byte; }

/* Forgives capitals, and the command line's hyphens for underscores. */
bool take_word(char **cursor, const char *word) {
    char *at = *cursor;
    for (; *word; word++, at++) {
        if ((*at == '-' ? '_' : lower(*at)) != *word) return false;
    }
    if (!ends_word(*at)) return false;
    *cursor = at;
    return true;
}

/* With three decimals, 0.8 gives 800. */
bool take_number(char **cursor, unsigned decimals, uint32_t most, uint32_t *number) {
    char *at = *cursor;
    uint64_t value = 0;
    bool has_digit = false, has_point = false;
    for (; *at && *at != ' '; at++) {
        if (*at == '.' && decimals && !has_point) {
            has_point = true;
            continue;
        }
        if (!is_digit(*at) || value > most || (has_point && decimals-- == 0)) return false;
        value = value * 10 + (unsigned)(*at - '0');
        has_digit = true;
    }
    while (decimals--) value *= 10;
    if (!has_digit || value > most) return false;
    *number = (uint32_t)value;
    *cursor = at;
    return true;
}

void take_spaces(char **cursor) {
    while (**cursor == ' ') ++*cursor;
}

static int hex_digit(char byte) {
    if (is_digit(byte)) return byte - '0';
    return lower(byte) >= 'a' && lower(byte) <= 'f' ? lower(byte) - 'a' + 10 : -1;
}

/* The byte that the text starts with, and how many characters spell it. */
static char escaped_byte(const char *text, int *spelled) {
    *spelled = 2;
    if (text[0] == '\\') {
        if (text[1] == 'n') return '\n';
        if (text[1] == 'r') return '\r';
        if (text[1] == 't') return '\t';
        if (text[1] == '\\') return '\\';
        *spelled = 4;
        if (text[1] == 'x' && hex_digit(text[2]) >= 0 && hex_digit(text[3]) >= 0) {
            return (char)(hex_digit(text[2]) * 16 + hex_digit(text[3]));
        }
    }
    *spelled = 1;
    return text[0];
}

/* In place. Fails on \x00, which would cut the text short. */
bool unescape(char *text, size_t *length) {
    int spelled;
    *length = 0;
    for (const char *at = text; *at; at += spelled) {
        char byte = escaped_byte(at, &spelled);
        if (!byte) return false;
        text[(*length)++] = byte;
    }
    text[*length] = '\0';
    return true;
}
