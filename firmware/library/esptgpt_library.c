#include "esptgpt_library.h"

typedef struct {
    esptgpt_region_t regions[ESPTGPT_MAX_REGIONS];
    size_t count;
} memory_t;

#ifdef ESP_PLATFORM
#include "esp_heap_caps.h"
#include "sdkconfig.h"

#define release heap_caps_free

/* Takes the largest blocks first, and gives how much is still wanted. */
static size_t claim_from(memory_t *memory, esptgpt_memory_t kind, uint32_t capabilities, size_t wanted,
                         const esptgpt_exported_t *model) {
    enum { SMALLEST_BLOCK = 8192 };
    for (int blocks = kind == ESPTGPT_SRAM ? 4 : 1; wanted && blocks; blocks--) {
        size_t size = heap_caps_get_largest_free_block(capabilities), total = heap_caps_get_free_size(capabilities);
        size_t spare = kind == ESPTGPT_WORD_RAM ? 0 : model->spare_bytes;
        if (total < spare + SMALLEST_BLOCK || size < SMALLEST_BLOCK) break;
        if (size > total - spare) size = total - spare;
        bool suffices = size >= wanted + ESPTGPT_ALIGNMENT; /* the engine aligns the block itself */
        if (suffices) size = wanted + ESPTGPT_ALIGNMENT;
        void *data = heap_caps_malloc(size, capabilities);
        if (!data) break;
        memory->regions[memory->count++] = (esptgpt_region_t){data, size, kind};
        size_t waste = model->largest_buffer + 3 * ESPTGPT_ALIGNMENT;
        wanted -= suffices ? wanted : size > waste ? size - waste : 0;
    }
    return wanted;
}

static void claim(memory_t *memory, size_t wanted, const esptgpt_exported_t *model) {
    wanted = claim_from(memory, ESPTGPT_SRAM, MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT, wanted, model);
#ifdef CONFIG_IDF_TARGET_ESP32
    /* Spare instruction RAM, unless the largest block of it is the program's own byte-wide RAM by another address. */
    size_t byte_wide = heap_caps_get_largest_free_block(MALLOC_CAP_EXEC | MALLOC_CAP_8BIT);
    if (heap_caps_get_largest_free_block(MALLOC_CAP_EXEC) > byte_wide) {
        claim_from(memory, ESPTGPT_WORD_RAM, MALLOC_CAP_EXEC, wanted, model);
    }
#endif
    claim_from(memory, ESPTGPT_PSRAM, MALLOC_CAP_SPIRAM, wanted, model);
}
#else
#define release __builtin_free

static void claim(memory_t *memory, size_t wanted, const esptgpt_exported_t *model) {
    (void)model;
    wanted += ESPTGPT_ALIGNMENT;
    memory->regions[memory->count++] = (esptgpt_region_t){__builtin_malloc(wanted), wanted, ESPTGPT_SRAM};
}
#endif

static esptgpt_status_t open_checked(esptgpt_t *gpt, const esptgpt_exported_t *model, const memory_t *memory) {
    const esptgpt_segment_t segment = {model->data, 0, model->size, false};
    const esptgpt_config_t config = {
        .segments = &segment,
        .segment_count = 1,
        .regions = memory->regions,
        .region_count = memory->count,
        .context = model->context,
    };
    esptgpt_status_t status = esptgpt_open_with(gpt, &config);
    return status == ESPTGPT_OK ? esptgpt_self_check(gpt) : status;
}

esptgpt_status_t esptgpt_open_in_pool(esptgpt_t *gpt, const esptgpt_exported_t *model, void *pool, size_t pool_size) {
    const memory_t memory = {{{pool, pool_size, ESPTGPT_SRAM}}, 1};
    return open_checked(gpt, model, &memory);
}

esptgpt_status_t esptgpt_open_on_heap(esptgpt_t *gpt, const esptgpt_exported_t *model, size_t bytes) {
    memory_t memory = {.count = 0};
    claim(&memory, bytes, model);
    esptgpt_status_t status = open_checked(gpt, model, &memory);
    while (status != ESPTGPT_OK && memory.count) release(memory.regions[--memory.count].data);
    return status;
}
