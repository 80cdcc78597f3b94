/* The console's loop: read a line, find its command, run it. */
#include "console.h"

enum { MOST_TAG_BYTES = 16 };

static void command_hello(console_t *console, char *tag) {
    take_spaces(&tag);
    size_t length = 0;
    while (length < MOST_TAG_BYTES && tag[length] >= '0' && tag[length] <= 'z') length++;
    tag[length] = '\0';
    print_text("[hello]");
    print_identity(console);
    if (length) print_field("tag", tag);
    print_record_end();
}

static void command_help(console_t *console, char *arguments);

typedef struct {
    const char *name;
    void (*run)(console_t *console, char *arguments);
    bool needs_model;
    const char *help;
} command_t;

static const command_t COMMANDS[] = {
    {"/more", command_more, true, "               go on with the text"},
    {"/set", command_set, false, " NAME=VALUE...  change the sampling, as in /set temperature=0.5; alone, show it"},
    {"/defaults", command_defaults, false, "           undo every /set"},
    {"/prompt", command_prompt, true, " BYTES TEXT  a prompt, refused unless it arrives BYTES long"},
    {"/append", command_append, true, " BYTES TEXT  the same, added to the text so far"},
    {"/bench", command_bench, true, " [N]          time N tokens"},
    {"/hello", command_hello, false, "              identify the firmware and the model"},
    {"/help", command_help, false, "               this list"},
    {NULL, command_text, true, NULL},
};

static void command_help(console_t *console, char *arguments) {
    (void)console;
    (void)arguments;
    print_line("# A line is a prompt, in which \\n is a line feed. Any key stops the answer. The commands are:");
    for (const command_t *command = COMMANDS; command->name; command++) {
        print_text("# ");
        print_text(command->name);
        print_line(command->help);
    }
    print_line("[help]");
}

static void obey(console_t *console) {
    char *text = console->line.text;
    const command_t *command = COMMANDS;
    while (command->name && !take_word(&text, command->name)) command++;
    if (console->line.overflowed) print_error("too_long", "The line is too long for this board. Shorten it.");
    else if (!command->name && *text == '/') print_error("bad_command", "There is no such command. Type /help");
    else if (command->needs_model && console->fault) print_fault(console);
    else command->run(console, text);
}

void console_run(const port_t *port) {
    static console_t console; /* too large for a task's stack */
    console.port = port;
    console.seed.fixed = false;
    console.line.after_return = false;
    console.line.held = PORT_NOTHING;
    line_clear(&console.line);

    print_line("\r\n# esptgpt is checking its model...");
    print_flush();
    console_boot(&console);
    print_text("[boot]");
    print_identity(&console);
    print_record_end();
    if (console.fault) print_fault(&console);
    else print_line("# Type a prompt, or /help. Any key stops the answer.");
    print_text("> ");

    /* A terminal that is opened late would otherwise show nothing of a fault. */
    bool repeats_fault = console.fault != NULL;
    for (console_input_t input; (input = line_read(&console.line)) != LINE_CLOSED;) {
        if (input != LINE_SILENT || console.line.length) repeats_fault = false;
        if (input == LINE_SILENT && !repeats_fault) continue;
        print_line("");
        if (input == LINE_WHOLE) obey(&console);
        if (input == LINE_SILENT) print_fault(&console);
        line_clear(&console.line);
        print_text("> ");
    }
}
