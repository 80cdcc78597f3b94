/* The model file, as docs/format.md describes it and core/file_layout.py writes it. Offsets count from its start. */
#ifndef ESPTGPT_FORMAT_H
#define ESPTGPT_FORMAT_H

#include <stdint.h>

enum {
    ESPTGPT_MAGIC_0 = 0x54505345, /* "ESPT" */
    ESPTGPT_MAGIC_1 = 0x1A545047, /* "GPT" and Ctrl-Z */
    ESPTGPT_FORMAT_VERSION = 1,
    ESPTGPT_CHECKED_FROM = 16, /* the checksum covers the bytes from here on */
    ESPTGPT_CURVE_LINES = 192, /* an eighth wide each, half of them below zero */
    ESPTGPT_SHORT_CHECK = 4, /* tokens behind each digest, unless the model's context is shorter */
    ESPTGPT_LONG_CHECK = 24
};

/* No accumulator overflows up to these sizes. */
enum {
    ESPTGPT_MAX_VOCAB = 65535,
    ESPTGPT_MAX_CONTEXT = 4096,
    ESPTGPT_MAX_LAYERS = 48,
    ESPTGPT_MAX_WIDTH = 4096,
    ESPTGPT_MAX_HEADS = 64,
    ESPTGPT_MAX_HEAD_SIZE = 256,
    ESPTGPT_MAX_HIDDEN = 16384,
    ESPTGPT_MAX_EXPONENT = 400
};

enum { ESPTGPT_RELU, ESPTGPT_RELU2, ESPTGPT_GELU, ESPTGPT_GELU_TANH, ESPTGPT_SWIGLU };

typedef struct {
    uint32_t offset, size;
} esptgpt_span_t;

/* y / 4 = offset + (slope * x >> 32), in fixed-point. */
typedef struct {
    int32_t offset, slope;
} esptgpt_line_t;

/* Weights are code * scales[row] * 2^exponent. */
typedef struct {
    uint32_t codes;  /* 0 if the model has no such matrix */
    uint32_t scales; /* int16_t[rows] */
    uint32_t bias;   /* int32_t[rows], fixed-point; or 0 */
    uint32_t bits, by_column;
    uint32_t shift; /* brings any row's product with any codes within 16 bits */
    int32_t exponent;
    uint32_t zero_share; /* thousandths of the inputs that were zero in calibration; for planning only */
} esptgpt_matrix_record_t;

typedef struct {
    uint32_t gain, bias; /* int16_t[width]; the bias may be 0 */
    int32_t gain_exponent, bias_exponent;
} esptgpt_norm_record_t;

typedef struct {
    uint32_t window;
    esptgpt_norm_record_t attention_norm, mlp_norm;
    esptgpt_matrix_record_t qkv, out, up, down;
} esptgpt_layer_record_t;

/* A record for each layer follows it. */
typedef struct {
    uint32_t magic[2], version, checksum;
    uint32_t file_bytes;
    uint32_t front_bytes; /* all but the matrices' codes comes first, and needs byte access */
    uint32_t digests[2];  /* of the logits after the short and the long self-check */
    uint32_t parameters, bits;
    uint32_t vocab, context, layers, width, heads, kv_heads, head_size, hidden;
    uint32_t layer_norm, activation;
    int32_t residual_exponent; /* the residual stream is 2^this times the float model's */
    uint32_t epsilon_mantissa; /* the norms' epsilon, for that stream as an integer */
    int32_t epsilon_exponent;
    uint32_t rotary_rates; /* uint32_t[head_size / 2], in 2^-32 turns a token; 0 with learned positions */
    uint32_t curve;        /* esptgpt_line_t[ESPTGPT_CURVE_LINES] that follow GELU or SiLU; else 0 */
    uint32_t separator, least_confidence; /* for questions: a token, and 65536ths */
    esptgpt_span_t unknown_answer;        /* empty unless the model answers questions */
    esptgpt_span_t tokenizer;
    esptgpt_span_t notes; /* JSON, which the engine ignores */
    esptgpt_norm_record_t final_norm;
    esptgpt_matrix_record_t embedding, positions, head;
} esptgpt_header_t;

#endif
