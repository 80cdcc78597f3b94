/* Prompts, and streaming their answers. */
#include "console.h"

/* Gives how many bytes of text it sent. Like core/text.py, it leaves out what a terminal would obey. */
static uint32_t print_piece(const char *piece) {
    uint32_t sent = 0;
    for (const uint8_t *at = (const uint8_t *)piece; *at; at++) {
        if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] <= 0x9F) {
            at++;
        } else if (*at == '\n') {
            print_text("\r\n| ");
            sent++;
        } else if (*at == '\t' || (*at >= ' ' && *at != 0x7F)) {
            print_char((char)*at);
            sent++;
        }
    }
    return sent;
}

static const char *why_it_ended(const esptgpt_t *gpt) {
    bool limited = gpt->sampling.tokens && !gpt->info.answers_questions;
    return limited && gpt->info.generated >= gpt->sampling.tokens ? "limit" : "end";
}

static void stream_answer(console_t *console) {
    esptgpt_t *gpt = &console->gpt;
    const uint32_t seed = gpt->sampling.seed;
    uint64_t prompt_ticks = 0, ticks = 0, bytes = 0;
    esptgpt_status_t status = ESPTGPT_OK;
    print_text("| ");
    while (status == ESPTGPT_OK && !line_interrupts(&console->line)) {
        print_flush();
        port_yield();
        const char *piece;
        uint64_t *clock = gpt->info.generated ? &ticks : &prompt_ticks;
        uint32_t start = port_ticks();
        status = esptgpt_next(gpt, &piece);
        *clock += port_ticks() - start;
        if (status == ESPTGPT_OK) bytes += print_piece(piece);
    }
    print_text("\r\n[done]");
    print_field("reason", status == ESPTGPT_OK ? "interrupted" : why_it_ended(gpt));
    print_number("tokens", gpt->info.generated);
    print_number("prompt_tokens", gpt->info.prompt_tokens);
    print_number("bytes", bytes);
    print_number("seed", seed);
    print_number("prompt_ticks", prompt_ticks);
    print_number("ticks", ticks);
    if (gpt->info.generated > 1) {
        print_rate("tokens_per_second", gpt->info.generated - 1, ticks, console->port->ticks_per_second);
    }
    if (gpt->info.answers_questions) print_thousandths("confidence", gpt->info.confidence);
    print_record_end();
}

static void answer(console_t *console, char *text, const uint32_t *promised_bytes, bool appends) {
    size_t length;
    if (!unescape(text, &length)) {
        print_error("bad_value", "A prompt cannot hold \\x00.");
    } else if (promised_bytes && *promised_bytes != length) {
        print_error("lost_input", "The prompt did not arrive whole. Send it again.");
    } else if ((appends ? esptgpt_append : esptgpt_prompt)(&console->gpt, text) != ESPTGPT_OK) {
        print_error("too_long", "The prompt is too long for this board. Shorten it.");
    } else {
        if (!appends) console->gpt.sampling.seed = console->seed.fixed ? console->seed.value : port_entropy();
        stream_answer(console);
    }
}

static void answer_counted(console_t *console, char *arguments, bool appends) {
    uint32_t bytes;
    take_spaces(&arguments);
    if (!take_number(&arguments, 0, UINT32_MAX, &bytes)) {
        print_error("bad_value", "Give the text's length in bytes first, as in /prompt 5 Hello");
        return;
    }
    answer(console, *arguments ? arguments + 1 : arguments, &bytes, appends);
}

void command_text(console_t *console, char *text) { answer(console, text, NULL, false); }

void command_prompt(console_t *console, char *arguments) { answer_counted(console, arguments, false); }

void command_append(console_t *console, char *arguments) { answer_counted(console, arguments, true); }

void command_more(console_t *console, char *arguments) {
    *arguments = '\0';
    answer(console, arguments, NULL, true);
}
