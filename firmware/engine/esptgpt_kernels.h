/* The inner loops, of which each chip has its own set. Every set gives exactly what the portable one does. */
#ifndef ESPTGPT_KERNELS_H
#define ESPTGPT_KERNELS_H

#include "esptgpt_math.h"

/* A row is packed into little-endian words, first column lowest, and padded with zero weights to 16 bytes. The top
 * weight of each half-word is in two's complement and the others are offset to be unsigned, so that a half-word is a
 * linear form of its weights as it stands. XOR with these masks makes all of them two's complement. */
#define ESPTGPT_OFFSETS_4 0x08880888u
#define ESPTGPT_OFFSETS_8 0x00800080u

typedef struct {
    const uint32_t *words; /* aligned to 16 bytes, with 16 readable bytes after the last row; on the ESP32 it may
                              take nothing but 32-bit loads */
    uint32_t count;        /* of rows, at least one */
    uint32_t stride;       /* words from one row to the next */
    uint32_t columns, bits;
    uint32_t shift; /* below 16 */
} esptgpt_rows_t;

/* Room for any set's form of an input vector. */
#define ESPTGPT_PREPARED_BYTES(columns) (ESPTGPT_PAD(columns, 32) * 2 + ESPTGPT_PAD(columns, 128) / 8 + 32)

/* One key/value head's cache. Each array holds slots * ESPTGPT_PAD(size, 4) bytes, aligned to 16, zero at first and
 * followed by 16 readable ones; how they are arranged is each set's own business. */
typedef struct {
    void *keys, *values;
    uint32_t slots; /* a multiple of 16 */
    uint32_t size;  /* channels */
} esptgpt_cache_t;

/* decay[i] is the attention weight of a score i / 64 octaves below the best: from 4095 down to zero, at the last
 * if not sooner. */
enum { ESPTGPT_DECAY_STEPS = 64 * 12 + 1 };

/* Slots, in eights, that have some weight. Attention is mostly local, so about half of them do not. */
typedef struct {
    uint16_t first_slot, eights;
} esptgpt_run_t;

/* One query head. All arrays are aligned to 16 bytes and followed by 16 readable ones. */
typedef struct {
    esptgpt_cache_t cache;
    uint32_t filled;      /* the first slots, at least one, that hold tokens */
    const int16_t *query; /* codes, padded with zeros to a multiple of 32 */
    int32_t shift;        /* from -4 to 12; turns a difference of scores into an index into decay */
    const uint8_t *key_scales; /* one a slot, from 1 to 32, which multiplies its score; NULL in 4-bit models */
    const int16_t *decay;
    int32_t decay_reach; /* a multiple of 64, from which on decay is zero */
    int32_t *scores;  /* scratch: one a slot, and eight more */
    int16_t *weights; /* scratch: one a slot */
    esptgpt_run_t *runs; /* scratch: one for 16 slots, and one more */
    void *prepared;   /* scratch: ESPTGPT_PREPARED_BYTES(size) */
} esptgpt_head_t;

/* Codes are from -127 to 127. */
typedef struct {
    const char *name;

    /* Puts a vector of codes, padded with zeros to a multiple of 32, into the form that `multiply` wants for rows of
     * that many bits. Both arrays are aligned to 16 bytes. */
    void (*prepare)(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits);

    /* sums[row] = (row . codes) >> shift, which the model's maker has made to fit 16 bits. Two cores may call this
     * at once with the same `prepared`. `sums` is aligned to 4 bytes only. */
    void (*multiply)(const esptgpt_rows_t *rows, const void *prepared, int32_t *sums);

    /* Stores one token's key and value codes. */
    void (*remember)(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value);

    /* Weighs the filled slots as esptgpt_weigh does, by scores that are query . key. Sets mixed[channel] to the sum of
     * weight * value, for `size` channels and no more, and returns the sum of the weights. */
    uint32_t (*attend)(const esptgpt_head_t *head, int32_t *mixed);
} esptgpt_kernels_t;

/* Finds the runs, which end with an empty one, sets the softmax's numerators within them, and returns their sum. The
 * scores, and the best of them, are given as (query . key << extra_shift) + offset; this applies the key scales. */
uint32_t esptgpt_weigh(const esptgpt_head_t *head, int32_t best_score, uint32_t extra_shift, int32_t offset);

/* The largest magnitude; and the same on the S3's vector unit, for values aligned to 16 bytes. */
uint32_t esptgpt_peak(const int32_t *values, uint32_t count);
uint32_t esptgpt_pie_peak(const int32_t *values, uint32_t count);

/* Some columns of a matrix that is stored by column, with their codes, which are positive. Every weight of such a
 * matrix is offset to be unsigned. */
enum { ESPTGPT_GROUP = 32 };

typedef struct {
    uint32_t code;
    const uint32_t *words; /* aligned to 16 bytes */
} esptgpt_column_t;

typedef struct {
    uint32_t bits, count, total; /* the total of the codes */
    esptgpt_column_t columns[ESPTGPT_GROUP];
} esptgpt_group_t;

/* Adds the group's products to the sums from first_row, a multiple of 16, to end_row, and perhaps spoils those up to
 * the next such multiple; and the same on the S3's vector unit. */
void esptgpt_add_group(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums);
void esptgpt_pie_add_group(const esptgpt_group_t *group, uint32_t first_row, uint32_t end_row, int32_t *sums);

/* Which sets a build holds. */
#ifdef ESP_PLATFORM
#include "sdkconfig.h"
#endif
#if defined(CONFIG_IDF_TARGET_ESP32S3)
#define ESPTGPT_PIE 1
#endif
#if defined(__XTENSA__) && !defined(CONFIG_IDF_TARGET_ESP32S2) && !defined(ESP8266)
#define ESPTGPT_MAC16 1
#elif defined(__riscv) && __riscv_xlen == 32
#define ESPTGPT_PACKED 1
#elif defined(__x86_64__) || defined(__aarch64__)
#define ESPTGPT_VECTOR 1
#endif

extern const esptgpt_kernels_t esptgpt_pie_kernels, esptgpt_mac16_kernels, esptgpt_packed_kernels,
    esptgpt_vector_kernels, esptgpt_portable_kernels;

/* The function of that name, or its twin while the S3's set is in use. Only beside that set do these two count. */
#ifdef ESPTGPT_PIE
#define ESPTGPT_TWIN(kernels, name) ((kernels) == &esptgpt_pie_kernels ? esptgpt_pie_##name : esptgpt_##name)
#else
#define ESPTGPT_TWIN(kernels, name) ((void)(kernels), esptgpt_##name)
#endif

/* This build's sets, fastest first, then NULL. */
extern const esptgpt_kernels_t *const esptgpt_kernel_sets[];

#define ESPTGPT_UNROLLED(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)

/* A load that the compiler may not narrow. */
ESPTGPT_INLINE uint32_t esptgpt_word(const uint32_t *address) { return *(const volatile uint32_t *)address; }

/* A word's weights in two's complement, and then the one that starts at a bit of it. */
ESPTGPT_INLINE uint32_t esptgpt_signed_word(const uint32_t *address, uint32_t bits) {
    return esptgpt_word(address) ^ (bits == 4 ? ESPTGPT_OFFSETS_4 : ESPTGPT_OFFSETS_8);
}

ESPTGPT_INLINE int32_t esptgpt_weight(uint32_t signed_word, uint32_t bit, uint32_t bits) {
    return (int32_t)(signed_word << (32 - bits - bit)) >> (32 - bits);
}

/* The portable set's parts, for sets that tune only some. */
void esptgpt_portable_prepare(void *prepared, const int16_t *codes, uint32_t columns, uint32_t bits);
void esptgpt_portable_remember(const esptgpt_cache_t *cache, uint32_t slot, const int32_t *key, const int32_t *value);
uint32_t esptgpt_portable_attend(const esptgpt_head_t *head, int32_t *mixed);

#endif
