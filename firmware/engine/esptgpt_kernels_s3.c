/* Matrices on the ESP32-S3's vector unit: sixteen bytes at a time, summed into the 40-bit ACCX. */
#include "esptgpt_kernels.h"

#ifdef ESPTGPT_PIE
#include "esptgpt_pie.h"

typedef struct {
    int64_t start; /* of every row's sum, which cancels the offsets of the low nibbles */
    int64_t unused;
    int8_t codes[]; /* then their first blocks again, for fetching ahead into the next row */
} input_t;

/* For each 32 columns, the codes that meet high nibbles and then those that meet low ones. */
static int8_t *deal(input_t *input, const int16_t *codes, uint32_t count) {
    int8_t *bytes = input->codes;
    int32_t start;
    BROADCAST(q7, 0xF8F8F8F8);
    __asm__ volatile("ee.zero.accx\n loop %[blocks], 1f\n" NARROW(q0, q1) NARROW(q2, q3)
                     "ee.vunzip.8 q0, q2\n ee.vmulas.s8.accx q0, q7\n"
                     "ee.vst.128.ip q2, %[bytes], 16\n ee.vst.128.ip q0, %[bytes], 16\n"
                     "1: rur.accx_0 %[start]"
                     : [codes] "+&r"(codes), [bytes] "+&r"(bytes), [start] "=r"(start)
                     : [blocks] "r"(ESPTGPT_PAD(count, 32) / 32)
                     : "memory");
    input->start = start;
    return bytes;
}

static void prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits) {
    input_t *input = prepared;
    input->start = 0;
    int8_t *first = input->codes;
    int8_t *end = bits == 4 ? deal(input, codes, columns) : narrow_codes(first, codes, columns);
    __asm__ volatile("ee.vld.128.ip q0, %0, 16\n ee.vld.128.ip q1, %0, 16\n"
                     "ee.vst.128.ip q0, %1, 16\n ee.vst.128.ip q1, %1, 16"
                     : "+&r"(first), "+&r"(end)
                     :
                     : "memory");
}

/* q0 holds weights, q3 and q4 codes. With its offset flipped by q5, a byte is a signed weight; or it is a signed
 * weight over an offset one, which a shift (a product with the ones in q6) and the mask in q7 take apart. */
#define MULTIPLY_BLOCK \
    "ee.xorq q1, q0, q5\n" \
    ".if %[bits] == 4\n" \
    "  ee.vmul.s8.ld.incp q0, %[words], q2, q1, q6\n" \
    "  ee.andq q1, q1, q7\n" \
    "  ee.vmulas.s8.accx.ld.ip q3, %[codes], 16, q2, q3\n" \
    ".else\n" \
    "  ee.vld.128.ip q0, %[words], 16\n" \
    ".endif\n" \
    "ee.vmulas.s8.accx.ld.ip q4, %[codes], 16, q1, q4\n"

#define MULTIPLY_ROW(all_blocks) \
    "ee.ld.accx.ip %[input], 0\n" all_blocks "sub %[codes], %[codes], %[code_bytes]\n" \
    "ee.srs.accx %[sum], %[shift], 0\n addi %[sums], %[sums], 4\n s32i %[sum], %[sums], 0\n"

/* There is one hardware loop: short rows are `unrolled` inside it, and long ones have it to themselves. */
ESPTGPT_INLINE void multiply_rows(const esptgpt_rows_t *rows, const input_t *input, int32_t *sums, const int bits,
                                  const int unrolled) {
    const uint32_t *words = rows->words, blocks = rows->stride / 4;
    const int8_t *codes = input->codes;
    uint32_t count = rows->count;
    int32_t sum;
    __asm__ volatile("ssai 4\n ee.vld.128.ip q0, %[words], 16\n"
                     ".if %[bits] == 4\n ee.vld.128.ip q3, %[codes], 16\n .endif\n"
                     "ee.vld.128.ip q4, %[codes], 16\n addi %[sums], %[sums], -4\n"
                     ".if %[unrolled]\n"
                     "  loop %[count], 1f\n" MULTIPLY_ROW(".rept %[unrolled]\n" MULTIPLY_BLOCK ".endr\n") "1:\n"
                     ".else\n"
                     "  2:" MULTIPLY_ROW("loop %[blocks], 3f\n" MULTIPLY_BLOCK "3:\n")
                     "  addi %[count], %[count], -1\n bnez %[count], 2b\n"
                     ".endif"
                     : [words] "+&r"(words), [codes] "+&r"(codes), [sums] "+&r"(sums), [count] "+&r"(count),
                       [sum] "=&r"(sum)
                     : [input] "r"(input), [shift] "r"(rows->shift), [blocks] "r"(blocks),
                       [code_bytes] "r"(blocks * BLOCK * (8 / bits)), [bits] "i"(bits), [unrolled] "i"(unrolled)
                     : "memory");
}

ESPTGPT_INLINE void multiply_bits(const esptgpt_rows_t *rows, const input_t *input, int32_t *sums, const int bits) {
    const uint32_t blocks = rows->stride / 4;
    if (blocks > 4) multiply_rows(rows, input, sums, bits, 0);
    else if (blocks == 4) multiply_rows(rows, input, sums, bits, 4);
    else if (blocks == 3) multiply_rows(rows, input, sums, bits, 3);
    else if (blocks == 2) multiply_rows(rows, input, sums, bits, 2);
    else multiply_rows(rows, input, sums, bits, 1);
}

static void multiply(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums) {
    BROADCAST(q5, ESPTGPT_OFFSETS_8);
    if (rows->bits == 8) {
        multiply_bits(rows, prepared, sums, 8);
        return;
    }
    BROADCAST(q6, 0x01010101);
    BROADCAST(q7, 0x0F0F0F0F);
    multiply_bits(rows, prepared, sums, 4);
}

uint32_t esptgpt_pie_peak(const int32_t *values, uint32_t count) {
    __asm__ volatile("ee.vld.128.ip q0, %[values], 16\n ee.zero.q q1\n ee.zero.q q2\n loopnez %[quartets], 1f\n"
                     "ee.vmin.s32 q1, q1, q0\n ee.vmax.s32.ld.incp q0, %[values], q2, q2, q0\n 1:"
                     : [values] "+&r"(values)
                     : [quartets] "r"(count / 4)
                     : "memory");
    const uint32_t peak = esptgpt_most((uint32_t)REDUCE(q2, esptgpt_max), -(uint32_t)REDUCE(q1, esptgpt_min));
    return count % 4 ? esptgpt_most(peak, esptgpt_peak(values - 4, count % 4)) : peak;
}

const esptgpt_kernels_t esptgpt_pie_kernels = {"pie", prepare, multiply, esptgpt_pie_remember, esptgpt_pie_attend};

#endif
