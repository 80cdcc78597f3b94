/* What an exported library adds to the engine: opening its model, checked, in the caller's pool or on the heap. */
#ifndef ESPTGPT_LIBRARY_H
#define ESPTGPT_LIBRARY_H

#include "esptgpt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const void *data;
    size_t size;
    uint32_t context;
    size_t largest_buffer; /* the engine may be unable to use this much at the end of a block */
    size_t spare_bytes;    /* of the internal heap, always left to the rest of the program */
} esptgpt_exported_t;

/* Both also run the self-check, which falls back to slower kernels if a chip computes differently. */
esptgpt_status_t esptgpt_open_in_pool(esptgpt_t *gpt, const esptgpt_exported_t *model, void *pool, size_t pool_size);

/* Claims about `bytes`, or what there is, in as many blocks as it takes. They are freed only on failure. */
esptgpt_status_t esptgpt_open_on_heap(esptgpt_t *gpt, const esptgpt_exported_t *model, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
