/* Matrices stored by column on the ESP32-S3's vector unit. QACC sums sixteen rows at once, in lanes of 20 bits. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_PIE
#include "esptgpt_pie.h"

#define READ_HALF(words, half) \
    __asm__ volatile("rur.qacc_" #half "_0 %0\n rur.qacc_" #half "_1 %1\n rur.qacc_" #half "_2 %2\n" \
                     "rur.qacc_" #half "_3 %3\n rur.qacc_" #half "_4 %4" \
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]), "=r"(words[4]))

/* Sums the bits in `mask` of each byte of one block of the columns. ESPTGPT_GROUP * 255 * 127 just fits a lane. */
ESPTGPT_INLINE void sum_block(const esptgpt_column_t *column, uint32_t count, uint32_t block, uint32_t mask) {
    uint32_t words;
    BROADCAST(q7, mask * 0x01010101);
    __asm__ volatile("ee.zero.qacc\n ee.zero.q q0\n loop %[count], 1f\n"
                     "l32i %[words], %[column], 4\n ee.vmulas.u8.qacc q0, q1\n add %[words], %[words], %[offset]\n"
                     "ee.vld.128.ip q0, %[words], 0\n ee.vldbc.8.ip q1, %[column], 8\n ee.andq q0, q0, q7\n"
                     "1: ee.vmulas.u8.qacc q0, q1"
                     : [column] "+&r"(column), [words] "=&r"(words)
                     : [count] "r"(count), [offset] "r"(block * BLOCK)
                     : "memory");
}

/* Adds half of QACC, less its lowest `skipped` bits and the offset, to every `step`th sum. */
ESPTGPT_INLINE void add_lanes(int32_t *sums, const uint32_t step, const uint32_t words[5], const uint32_t skipped,
                              uint32_t offset) {
    ESPTGPT_UNROLLED(lane, 8) {
        const uint32_t word = (20 * lane + skipped) / 32, bit = (20 * lane + skipped) % 32, bits = 20 - skipped;
        const uint32_t field = words[word] >> bit | (bit + bits > 32 ? words[word + 1] << (32 - bit) : 0);
        sums[step * lane] += (int32_t)((field & ((1u << bits) - 1)) - offset);
    }
}

/* The two cores' rows meet at a multiple of 16, which is half a block of nibbles. */
ESPTGPT_INLINE void add_nibbles(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums) {
    const uint32_t offset = 8 * group->total;
    uint32_t words[5];
    for (uint32_t row = first_row / 32 * 32; row < end_row; row += 32) {
        ESPTGPT_UNROLLED(high, 2) {
            sum_block(group->columns, group->count, row / 32, high ? 0xF0 : 0x0F);
            READ_HALF(words, l);
            if (row >= first_row) add_lanes(sums + row + high, 2, words, 4 * high, offset);
            READ_HALF(words, h);
            if (row + 16 < end_row) add_lanes(sums + row + 16 + high, 2, words, 4 * high, offset);
        }
    }
}

ESPTGPT_INLINE void add_bytes(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums) {
    const uint32_t offset = 128 * group->total;
    uint32_t words[5];
    for (uint32_t row = first_row; row < end_row; row += 16) {
        sum_block(group->columns, group->count, row / 16, 0xFF);
        READ_HALF(words, l);
        add_lanes(sums + row, 1, words, 0, offset);
        READ_HALF(words, h);
        add_lanes(sums + row + 8, 1, words, 0, offset);
    }
}

void esptgpt_pie_add_group(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums) {
    if (group->bits == 4) add_nibbles(group, first_row, end_row, sums);
    else add_bytes(group, first_row, end_row, sums);
}

#endif
