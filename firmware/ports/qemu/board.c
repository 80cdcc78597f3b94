#include "board.h"

#include <string.h>

#include "board_config.h"
#include "machine.h"
#include "pool.h"

enum { GAP = 4096, MOST_HEAP = 512 * 1024 };

static uint8_t heap[MOST_HEAP] __attribute__((aligned(ESPTGPT_ALIGNMENT)));

/* Nothing lies next to anything else, so that code which strays past an end goes wrong here too. */
static uint8_t *claim(esptgpt_memory_t kind, size_t size) {
    static uint8_t *next[] = {
        [ESPTGPT_SRAM] = heap, [ESPTGPT_WORD_RAM] = machine_words_only, [ESPTGPT_PSRAM] = machine_psram};
    uint8_t *start = next[kind];
    next[kind] += (size / GAP + 2) * GAP;
    return start;
}

/* QEMU has loaded the whole file at machine_flash, but only the first window may find it there. */
static void map(port_t *port, size_t offset, size_t size, bool words_only) {
    const uint8_t *data = machine_flash + offset;
    if (words_only) {
        const size_t first_end = port->segments[0].size;
        data = memcpy(claim(ESPTGPT_WORD_RAM, size), data, size);
        memset(machine_flash + first_end, 0, offset + size - first_end);
    }
    port->segments[port->segment_count++] = (esptgpt_segment_t){data, offset, size, words_only};
}

void board_describe(port_t *port, esptgpt_share_t *share) {
    *port = (port_t){.name = "qemu", .reset = "power", .share = BOARD_TWO_CORES ? share : NULL};
    port->regions[port->region_count++] = (esptgpt_region_t){pool, BOARD_STATIC_BYTES, ESPTGPT_SRAM};
#define CLAIM(kind, size) port->regions[port->region_count++] = (esptgpt_region_t){claim(kind, size), size, kind};
    BOARD_CLAIMED_REGIONS(CLAIM)
#define MAP(offset, size, words_only) map(port, offset, size, words_only);
    BOARD_SEGMENTS(MAP)
}
