/* Opening and checking the model, and saying what was found. */
#include "console.h"

#include "board_config.h"
#include "model_config.h"

#define FLASH_AGAIN " Run esptgpt flash again."

static const console_fault_t NO_MODEL = {"no_model", "There is no model on this board." FLASH_AGAIN};
static const console_fault_t DAMAGED = {"damaged", "The model is damaged, or was not written whole." FLASH_AGAIN};
static const console_fault_t NEWER_FORMAT = {"newer_format", "The model needs newer firmware." FLASH_AGAIN};
static const console_fault_t MISMATCH = {"mismatch", "This firmware was built for a different model." FLASH_AGAIN};
static const console_fault_t NO_MEMORY = {
    "no_memory", "The model needs more RAM than this board has. Check --psram-mb, or shorten --context." FLASH_AGAIN};
static const console_fault_t SELF_CHECK = {
    "self_check", "This board does not compute what the PC did. Check its power supply." FLASH_AGAIN};

static esptgpt_status_t open_model(console_t *console, uint32_t context) {
    const port_t *port = console->port;
    const esptgpt_config_t config = {
        .segments = port->segments,
        .segment_count = port->segment_count,
        .regions = port->regions,
        .region_count = port->region_count,
        .context = context,
        .prompt_bytes = CONSOLE_PROMPT_BYTES,
        .share = port->share,
        .cores = port->cores,
    };
    return port->segment_count ? esptgpt_open_with(&console->gpt, &config) : ESPTGPT_NOT_A_MODEL;
}

static bool has_expected_shape(const esptgpt_info_t *info) {
    return MODEL_PARAMETERS == 0 || (info->parameters == MODEL_PARAMETERS && info->vocab == MODEL_VOCAB &&
                                     info->layers == MODEL_LAYERS && info->width == MODEL_WIDTH);
}

static const console_fault_t *check_model(console_t *console) {
    enum { SHORTEST_CONTEXT = 4 };
    esptgpt_status_t status = open_model(console, MODEL_CONTEXT);
    console->opened = status == ESPTGPT_OK;
    switch (status) {
    case ESPTGPT_OK: return has_expected_shape(&console->gpt.info) ? NULL : &MISMATCH;
    case ESPTGPT_NOT_A_MODEL: return &NO_MODEL;
    case ESPTGPT_NEWER_FORMAT: return &NEWER_FORMAT;
    case ESPTGPT_NO_MEMORY:
        /* A larger model than ours is the likelier cause, and the shortest window lets us look at it. */
        port_yield();
        status = open_model(console, SHORTEST_CONTEXT);
        return status == ESPTGPT_OK && !has_expected_shape(&console->gpt.info) ? &MISMATCH : &NO_MEMORY;
    default: return &DAMAGED;
    }
}

void console_boot(console_t *console) {
    console->self_check = "skipped";
    console->fault = check_model(console);
    console->gpt.sampling.seed = port_entropy();
    console->defaults = console->gpt.sampling;
    if (console->fault) return;
    port_yield();
    if (esptgpt_self_check(&console->gpt) != ESPTGPT_OK) console->fault = &SELF_CHECK;
    console->self_check = console->fault ? "failed" : "ok";
}

static uint32_t memory_bytes(const port_t *port, bool psram) {
    size_t total = 0;
    for (size_t index = 0; index < port->region_count; index++) {
        if ((port->regions[index].kind == ESPTGPT_PSRAM) == psram) total += port->regions[index].size;
    }
    return (uint32_t)total;
}

void print_identity(const console_t *console) {
    const port_t *port = console->port;
    const esptgpt_info_t *info = &console->gpt.info;
    print_text(" firmware=esptgpt protocol=1 version=" FIRMWARE_VERSION " chip=" BOARD_CHIP);
    print_field("port", port->name);
    print_field("reset", port->reset);
    print_number("cores", port->share ? 2 : 1);
    print_number("sram_bytes", memory_bytes(port, false));
    print_number("psram_bytes", memory_bytes(port, true));
    print_number("ticks_per_second", port->ticks_per_second);
    print_number("prompt_bytes", CONSOLE_PROMPT_BYTES);
    if (console->opened) {
        print_hex("model", info->checksum);
        print_number("file_bytes", info->file_bytes);
        print_number("parameters", info->parameters);
        print_number("bits", info->bits);
        print_number("context", info->context);
        print_field("mode", info->answers_questions ? "questions" : "text");
        print_field("kernels", console->gpt.kernels);
        print_number("rejected_kernels", info->rejected_kernels);
    }
    print_field("self_check", console->self_check);
    print_field("status", console->fault ? console->fault->code : "ok");
}

void print_fault(const console_t *console) {
    print_text("[fault]");
    print_field("code", console->fault->code);
    print_text(" # ");
    print_line(console->fault->advice);
}
