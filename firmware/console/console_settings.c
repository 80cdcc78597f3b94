/* /set and /defaults. The ranges are those of core/sampling.py. */
#include "console.h"

typedef struct {
    const char *name;
    size_t offset;
    unsigned decimals;
    uint32_t least, most;
} setting_t;

#define SETTING(name, decimals, least, most) {#name, offsetof(esptgpt_sampling_t, name), decimals, least, most}

static const setting_t SETTINGS[] = {
    SETTING(tokens, 0, 0, INT32_MAX),
    SETTING(temperature, 3, 0, 10000),
    SETTING(top_k, 0, 0, 65535),
    SETTING(top_p, 3, 0, 1000),
    SETTING(repeat_penalty, 3, 1000, 10000),
    SETTING(repeat_window, 0, 0, 4096),
};
#define SETTINGS_END (SETTINGS + sizeof SETTINGS / sizeof *SETTINGS)

static uint32_t *value_of(esptgpt_sampling_t *sampling, const setting_t *setting) {
    return (uint32_t *)(void *)((char *)sampling + setting->offset);
}

static void print_settings(console_t *console) {
    print_text("[settings]");
    for (const setting_t *setting = SETTINGS; setting < SETTINGS_END; setting++) {
        uint32_t value = *value_of(&console->gpt.sampling, setting);
        (setting->decimals ? print_thousandths : print_number)(setting->name, value);
    }
    if (console->seed.fixed) print_number("seed", console->seed.value);
    else print_field("seed", "random");
    print_record_end();
}

/* The name and what joins it to its value: an equals sign, spaces or both. */
static bool take_name(char **cursor, const char *name) {
    if (!take_word(cursor, name)) return false;
    take_spaces(cursor);
    if (**cursor == '=') ++*cursor;
    take_spaces(cursor);
    return true;
}

static bool take_setting(char **cursor, esptgpt_sampling_t *sampling, console_seed_t *seed) {
    if (take_name(cursor, "seed")) {
        seed->fixed = !take_word(cursor, "random");
        if (seed->fixed && !take_number(cursor, 0, UINT32_MAX, &sampling->seed)) return false;
        seed->value = sampling->seed;
        return true;
    }
    for (const setting_t *setting = SETTINGS; setting < SETTINGS_END; setting++) {
        if (take_name(cursor, setting->name)) {
            uint32_t *value = value_of(sampling, setting);
            return take_number(cursor, setting->decimals, setting->most, value) && *value >= setting->least;
        }
    }
    return false;
}

void command_set(console_t *console, char *arguments) {
    esptgpt_sampling_t sampling = console->gpt.sampling;
    console_seed_t seed = console->seed;
    for (take_spaces(&arguments); *arguments; take_spaces(&arguments)) {
        if (!take_setting(&arguments, &sampling, &seed)) {
            print_error("bad_value", "Use tokens, temperature (0 to 10), top_k, top_p (0 to 1), repeat_penalty "
                                     "(1 to 10), repeat_window (0 to 4096) or seed, as in /set temperature=0.8");
            return;
        }
    }
    console->seed = seed;
    console->gpt.sampling = sampling;
    print_settings(console);
}

void command_defaults(console_t *console, char *arguments) {
    (void)arguments;
    console->defaults.seed = port_entropy();
    console->gpt.sampling = console->defaults;
    console->seed.fixed = false;
    print_settings(console);
}
