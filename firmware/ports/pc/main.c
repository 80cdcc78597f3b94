/* The virtual board: the firmware on a PC, with the real board's memory. Usage: board MODEL_FILE
 * Its serial port is standard input and output. A slow reader holds it up, so that no byte is lost. */
#include <stdlib.h>
#include <time.h>

#include "board_config.h"
#include "pool.h"
#include "system.h"

static port_t port = {.name = "pc", .reset = "power", .ticks_per_second = SYSTEM_TICKS_PER_SECOND};

int port_read(bool wait) {
    static uint8_t received[256];
    static int count, taken;
    if (taken == count) {
        int result = system_read(received, sizeof received, wait ? PORT_WAIT_MS : 0);
        if (result < 0) return result;
        count = result;
        taken = 0;
    }
    return received[taken++];
}

uint32_t port_entropy(void) { return port_ticks() * 2654435761u ^ (uint32_t)time(NULL); }

void port_yield(void) {}

/* Like a partition, a segment has its size whatever the file holds. */
static void map_segment(FILE *model, size_t offset, size_t size, bool words_only) {
    void *data = calloc(size, 1);
    if (data && fseek(model, (long)offset, SEEK_SET) == 0 && fread(data, 1, size, model)) {
        port.segments[port.segment_count++] = (esptgpt_segment_t){data, offset, size, words_only};
    } else {
        free(data);
    }
}

static void add_region(void *data, size_t size, esptgpt_memory_t kind) {
    if (data) port.regions[port.region_count++] = (esptgpt_region_t){data, size, kind};
}

#define MAP(offset, size, words_only) map_segment(model, offset, size, words_only);
#define CLAIM(kind, size) add_region(malloc(size), size, kind);

int main(int argument_count, char **arguments) {
    static handover_t handover;
    if (argument_count != 2) {
        fputs("Usage: board MODEL_FILE\n", stderr);
        return EXIT_FAILURE;
    }
    FILE *model = system_open_argument(arguments);
    if (model) {
        BOARD_SEGMENTS(MAP)
        fclose(model);
    }
    add_region(pool, sizeof pool, ESPTGPT_SRAM);
    BOARD_CLAIMED_REGIONS(CLAIM)
    if (BOARD_TWO_CORES && system_start_helper(&handover)) {
        port.share = handover_share;
        port.cores = &handover;
    }
    console_run(&port);
    return EXIT_SUCCESS;
}
