/* For code that uses the ESP32-S3's vector unit (PIE), whose registers q0 to q7 hold sixteen bytes each.
 *
 * A compiler never touches those, so they keep their values from one asm statement to the next; SAR does not.
 * A mnemonic with `.ld` also loads its first operand, through its second. A load or a product takes two cycles, so
 * the loops fetch one block ahead, and put an instruction between each result and its use. */
#ifndef ESPTGPT_PIE_H
#define ESPTGPT_PIE_H

#include "esptgpt_kernels.h"

enum { BLOCK = 16 };

#define BROADCAST(q, word) \
    __asm__ volatile(".irp lane, 0, 1, 2, 3\n ee.movi.32.q " #q ", %0, \\lane\n .endr" : : "r"(word))

/* Folds the four lanes of q with `combine`. */
#define REDUCE(q, combine) \
    __extension__({ \
        int32_t lane[4]; \
        __asm__ volatile("ee.movi.32.a " #q ", %0, 0\n ee.movi.32.a " #q ", %1, 1\n" \
                         "ee.movi.32.a " #q ", %2, 2\n ee.movi.32.a " #q ", %3, 3" \
                         : "=r"(lane[0]), "=r"(lane[1]), "=r"(lane[2]), "=r"(lane[3])); \
        combine(combine(lane[0], lane[1]), combine(lane[2], lane[3])); \
    })

/* `q` becomes the next sixteen codes, as bytes. */
#define NARROW(q, spare) \
    "ee.vld.128.ip " #q ", %[codes], 16\n ee.vld.128.ip " #spare ", %[codes], 16\n ee.vunzip.8 " #q ", " #spare "\n"

/* Stores codes as bytes, in whole blocks, and gives their end. */
ESPTGPT_INLINE int8_t *narrow_codes(int8_t *bytes, const int16_t *codes, uint32_t count) {
    __asm__ volatile("loop %[blocks], 1f\n" NARROW(q0, q1) "ee.vst.128.ip q0, %[bytes], 16\n 1:"
                     : [codes] "+&r"(codes), [bytes] "+&r"(bytes)
                     : [blocks] "r"(ESPTGPT_PAD(count, BLOCK) / BLOCK)
                     : "memory");
    return bytes;
}

void esptgpt_pie_remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value);
uint32_t esptgpt_pie_attend(const esptgpt_head_t *head, int32_t *mixed);

#endif
