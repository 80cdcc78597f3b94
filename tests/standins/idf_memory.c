/* A plain ESP32's heaps and flash. The file PARTITION is the model's partition; the heaps' sizes are settings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "idf.h"

enum { BYTE_WIDE = MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT, PAGE = 0x10000 };

static struct heap {
    const char *setting;
    uint32_t capabilities;
    size_t taken;
} heaps[] = {{"IRAM", MALLOC_CAP_INTERNAL | MALLOC_CAP_EXEC, 0},
             {"DRAM", BYTE_WIDE, 0},
             {"DIRAM", BYTE_WIDE | MALLOC_CAP_EXEC, 0},
             {"PSRAM", MALLOC_CAP_SPIRAM | MALLOC_CAP_8BIT, 0}};

#define EACH_HEAP for (struct heap *heap = heaps; heap < heaps + sizeof heaps / sizeof *heaps; heap++)

static size_t room(const struct heap *heap, uint32_t capabilities) {
    bool suits = (heap->capabilities & capabilities) == capabilities;
    return suits ? (size_t)standin_setting(heap->setting, 0) - heap->taken : 0;
}

size_t heap_caps_get_free_size(uint32_t capabilities) {
    size_t total = 0;
    EACH_HEAP total += room(heap, capabilities);
    return total;
}

size_t heap_caps_get_largest_free_block(uint32_t capabilities) {
    size_t largest = 0;
    EACH_HEAP largest = room(heap, capabilities) > largest ? room(heap, capabilities) : largest;
    return largest;
}

static bool take(size_t size, uint32_t capabilities) {
    EACH_HEAP {
        if (room(heap, capabilities) < size) continue;
        heap->taken += size;
        fprintf(stderr, "%s=%zu\n", heap->setting, heap->taken);
        return true;
    }
    return false;
}

void *heap_caps_aligned_alloc(size_t alignment, size_t size, uint32_t capabilities) {
    void *block;
    return take(size + alignment, capabilities) && posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

/* Aligned to four bytes and no better, as on the chip. */
void *heap_caps_malloc(size_t size, uint32_t capabilities) {
    return take(size, capabilities) ? (char *)malloc(size + 4) + 4 : NULL;
}

void heap_caps_free(void *block) { free((char *)block - 4); }

static FILE *flash;

const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label) {
    static esp_partition_t partition;
    if (type != ESP_PARTITION_TYPE_ANY || subtype != ESP_PARTITION_SUBTYPE_ANY || strcmp(label, "model")) return NULL;
    flash = fopen(getenv("PARTITION"), "rb");
    if (!flash || fseek(flash, 0, SEEK_END)) return NULL;
    partition.size = (uint32_t)ftell(flash);
    return &partition;
}

esp_err_t esp_partition_mmap(const esp_partition_t *partition, size_t offset, size_t size,
                             esp_partition_mmap_memory_t bus, const void **data, esp_partition_mmap_handle_t *handle) {
    static size_t free_pages[] = {64 - 1, 51 - 2}; /* less the firmware's own constants and code */
    size_t pages = (offset % PAGE + size + PAGE - 1) / PAGE;
    if (offset > partition->size || size > partition->size - offset) return ESP_ERR_INVALID_ARG;
    if (pages > free_pages[bus]) return ESP_ERR_NOT_FOUND;
    free_pages[bus] -= pages;
    void *copy = malloc(size);
    if (fseek(flash, (long)offset, SEEK_SET) || fread(copy, 1, size, flash) != size) abort();
    *data = copy;
    *handle = 1;
    return ESP_OK;
}
