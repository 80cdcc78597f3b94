/* Mapping the model, and claiming the RAM that the plan counted on. */
#include "board_config.h"
#include "esp_heap_caps.h"
#include "esp_partition.h"
#include "idf_port.h"
#include "pool.h"

/* A segment that cannot be mapped is left out, and the engine then says that the model is cut short. */
static void map_segment(port_t *port, const esp_partition_t *partition, size_t offset, size_t size, bool words_only) {
    if (offset >= partition->size) return;
    if (size > partition->size - offset) size = partition->size - offset;
    esp_partition_mmap_memory_t bus = words_only ? ESP_PARTITION_MMAP_INST : ESP_PARTITION_MMAP_DATA;
    esp_partition_mmap_handle_t handle;
    const void *data;
    if (esp_partition_mmap(partition, offset, size, bus, &data, &handle) == ESP_OK) {
        port->segments[port->segment_count++] = (esptgpt_segment_t){data, offset, size, words_only};
    }
}

#define MAP(offset, size, words_only) map_segment(port, partition, offset, size, words_only);

void idf_map_model(port_t *port) {
    const esp_partition_t *partition =
        esp_partition_find_first(ESP_PARTITION_TYPE_ANY, ESP_PARTITION_SUBTYPE_ANY, "model");
    if (!partition) return;
    BOARD_SEGMENTS(MAP)
}

static uint32_t capabilities(esptgpt_memory_t kind) {
    if (kind == ESPTGPT_PSRAM) return MALLOC_CAP_SPIRAM;
    return kind == ESPTGPT_WORD_RAM ? MALLOC_CAP_EXEC : MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT;
}

/* Given less than planned, the engine leaves more weights in flash, or else says that it has too little. */
static void claim(port_t *port, esptgpt_memory_t kind, size_t size) {
    enum { STEP = 1024 };
    for (; size >= STEP; size -= STEP) {
        void *data = heap_caps_aligned_alloc(ESPTGPT_ALIGNMENT, size, capabilities(kind));
        if (data) {
            port->regions[port->region_count++] = (esptgpt_region_t){data, size, kind};
            return;
        }
    }
}

#define CLAIM(kind, size) claim(port, kind, size);

void idf_claim_memory(port_t *port) {
    port->regions[port->region_count++] = (esptgpt_region_t){pool, sizeof pool, ESPTGPT_SRAM};
    BOARD_CLAIMED_REGIONS(CLAIM)
}
