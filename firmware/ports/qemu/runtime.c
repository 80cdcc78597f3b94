/* What libc and libgcc give a board. Espressif's are built for another ABI, and Debian's for another core. */
#include <stdint.h>
#include <string.h>

typedef uint32_t __attribute__((may_alias)) word_t;

void *memcpy(void *to, const void *from, size_t size) {
    size_t done = 0;
    if (((uintptr_t)to | (uintptr_t)from) % 4 == 0)
        for (; done < size / 4 * 4; done += 4)
            *(word_t *)((char *)to + done) = *(const word_t *)((const char *)from + done);
    for (; done < size; done++) ((char *)to)[done] = ((const char *)from)[done];
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    if ((uintptr_t)to < (uintptr_t)from) return memcpy(to, from, size);
    while (size--) ((char *)to)[size] = ((const char *)from)[size];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    size_t done = 0;
    if ((uintptr_t)to % 4 == 0)
        for (; done < size / 4 * 4; done += 4) *(word_t *)((char *)to + done) = (uint8_t)byte * 0x01010101u;
    for (; done < size; done++) ((char *)to)[done] = (char)byte;
    return to;
}

uint64_t __udivdi3(uint64_t dividend, uint64_t divisor) {
    if (!((dividend | divisor) >> 32)) return (uint32_t)dividend / (uint32_t)divisor;
    uint64_t quotient = 0, bit = 1;
    for (; divisor < dividend && !(divisor >> 63); bit <<= 1) divisor <<= 1;
    for (; bit; bit >>= 1, divisor >>= 1)
        if (dividend >= divisor) {
            dividend -= divisor;
            quotient |= bit;
        }
    return quotient;
}

uint64_t __umoddi3(uint64_t dividend, uint64_t divisor) { return dividend - __udivdi3(dividend, divisor) * divisor; }
