/* Checking a model file, and finding its tensors. Nothing in it is trusted. */
#include "esptgpt_state.h"

uint32_t esptgpt_crc(uint32_t crc, const uint32_t *words, size_t count) {
    uint32_t table[16];
    for (uint32_t nibble = 0; nibble < 16; nibble++) {
        table[nibble] = nibble;
        for (int bit = 0; bit < 4; bit++) table[nibble] = table[nibble] >> 1 ^ (table[nibble] & 1 ? 0xEDB88320u : 0);
    }
    crc = ~crc;
    while (count--) {
        crc ^= esptgpt_word(words++);
        ESPTGPT_UNROLL
        for (int nibble = 0; nibble < 8; nibble++) crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

static bool within(uint32_t value, uint32_t least, uint32_t most) { return value >= least && value <= most; }

static bool sound_exponent(int32_t exponent) {
    return exponent >= -ESPTGPT_MAX_EXPONENT && exponent <= ESPTGPT_MAX_EXPONENT;
}

static bool sound_shape(const esptgpt_header_t *header) {
    return within(header->vocab, 2, ESPTGPT_MAX_VOCAB) && within(header->context, 2, ESPTGPT_MAX_CONTEXT) &&
           header->layers <= ESPTGPT_MAX_LAYERS && within(header->width, 1, ESPTGPT_MAX_WIDTH) &&
           within(header->heads, 1, ESPTGPT_MAX_HEADS) && header->kv_heads && header->heads % header->kv_heads == 0 &&
           within(header->head_size, 1, ESPTGPT_MAX_HEAD_SIZE) && within(header->hidden, 1, ESPTGPT_MAX_HIDDEN) &&
           header->activation <= ESPTGPT_SWIGLU && !(header->rotary_rates && header->head_size % 2) &&
           sound_exponent(header->residual_exponent) && header->epsilon_mantissa &&
           sound_exponent(header->epsilon_exponent) && header->separator < header->vocab;
}

/* The segment that holds all of these bytes. */
static const esptgpt_segment_t *segment_with(const esptgpt_config_t *config, size_t offset, size_t size) {
    for (size_t i = 0; i < config->segment_count; i++) {
        const esptgpt_segment_t *segment = &config->segments[i];
        if (offset >= segment->offset && size <= segment->size && offset - segment->offset <= segment->size - size)
            return segment;
    }
    return NULL;
}

static const uint32_t *words_at(const esptgpt_segment_t *segment, size_t offset) {
    return (const uint32_t *)segment->data + (offset - segment->offset) / 4;
}

esptgpt_status_t esptgpt_check_header(const esptgpt_config_t *config) {
    const esptgpt_segment_t *first = config->segments;
    if (!config->segment_count || !first || first->offset || first->words_only) return ESPTGPT_BAD_ARGUMENT;
    for (size_t i = 0; i < config->segment_count; i++)
        if (((uintptr_t)first[i].data | first[i].offset) % ESPTGPT_ALIGNMENT) return ESPTGPT_MISALIGNED;

    const esptgpt_header_t *header = first->data;
    if (!header || first->size < ESPTGPT_CHECKED_FROM) return ESPTGPT_NOT_A_MODEL;
    if (header->magic[0] != ESPTGPT_MAGIC_0 || header->magic[1] != ESPTGPT_MAGIC_1) return ESPTGPT_NOT_A_MODEL;
    if (header->version > ESPTGPT_FORMAT_VERSION) return ESPTGPT_NEWER_FORMAT;
    if (first->size < sizeof *header || first->size < header->front_bytes) return ESPTGPT_TRUNCATED;
    if (!header->version || !sound_shape(header) || header->file_bytes % ESPTGPT_ALIGNMENT ||
        !within(header->front_bytes, sizeof *header + header->layers * sizeof(esptgpt_layer_record_t),
                header->file_bytes))
        return ESPTGPT_MALFORMED;
    return ESPTGPT_OK;
}

esptgpt_status_t esptgpt_check_sum(const esptgpt_config_t *config) {
    const esptgpt_header_t *header = config->segments->data;
    uint32_t crc = 0;
    for (size_t offset = ESPTGPT_CHECKED_FROM; offset < header->file_bytes;) {
        const esptgpt_segment_t *segment = segment_with(config, offset, 4);
        if (!segment) return ESPTGPT_TRUNCATED;
        size_t size = segment->size - (offset - segment->offset);
        if (size > header->file_bytes - offset) size = header->file_bytes - offset;
        crc = esptgpt_crc(crc, words_at(segment, offset), size / 4);
        offset += size / 4 * 4;
    }
    return crc == header->checksum ? ESPTGPT_OK : ESPTGPT_BAD_CHECKSUM;
}

typedef struct {
    const esptgpt_config_t *config;
    const esptgpt_header_t *header;
    bool sound; /* until something is found that is not */
} reader_t;

static const void *array(reader_t *reader, uint32_t offset, uint32_t size) {
    uint32_t end = reader->header->front_bytes;
    reader->sound &= offset && offset % 4 == 0 && size <= end && offset <= end - size;
    return reader->sound ? (const uint8_t *)reader->header + offset : NULL;
}

static const void *optional_array(reader_t *reader, uint32_t offset, uint32_t size) {
    return offset ? array(reader, offset, size) : NULL;
}

static esptgpt_norm_t read_norm(reader_t *reader, const esptgpt_norm_record_t *record) {
    uint32_t size = reader->header->width * sizeof(int16_t);
    reader->sound &= sound_exponent(record->gain_exponent) && sound_exponent(record->bias_exponent);
    return (esptgpt_norm_t){array(reader, record->gain, size), optional_array(reader, record->bias, size),
                            (int16_t)record->gain_exponent, (int16_t)record->bias_exponent};
}

static esptgpt_matrix_t read_matrix(reader_t *reader, const esptgpt_matrix_record_t *record, uint32_t rows,
                                    uint32_t columns, bool may_be_by_column) {
    reader->sound &= (record->bits == 4 || record->bits == 8) && record->by_column <= may_be_by_column &&
                     record->shift < 16 && sound_exponent(record->exponent) && record->codes % ESPTGPT_ALIGNMENT == 0;
    if (!reader->sound) return (esptgpt_matrix_t){0};
    uint32_t lines = record->by_column ? columns : rows;
    uint32_t stride = ESPTGPT_PAD((record->by_column ? rows : columns) * record->bits, 128) / 32;
    uint32_t size = lines * stride * 4 + 16, end = reader->header->file_bytes; /* kernels read ahead */
    const esptgpt_segment_t *segment = segment_with(reader->config, record->codes, size);
    reader->sound &= segment && size <= end && record->codes <= end - size;
    return (esptgpt_matrix_t){
        .parts = {{segment ? words_at(segment, record->codes) : NULL, lines, ESPTGPT_FLASH}},
        .scales = array(reader, record->scales, rows * sizeof(int16_t)),
        .bias = optional_array(reader, record->bias, rows * sizeof(int32_t)),
        .rows = rows,
        .columns = columns,
        .stride = stride,
        .exponent = (int16_t)record->exponent,
        .bits = (uint8_t)record->bits,
        .by_column = (uint8_t)record->by_column,
        .shift = (uint8_t)record->shift,
    };
}

static void read_layer(reader_t *reader, const esptgpt_layer_record_t *record, uint32_t context,
                       esptgpt_layer_t *layer) {
    const esptgpt_header_t *header = reader->header;
    uint32_t width = header->width, query_width = header->heads * header->head_size;
    uint32_t up_rows = header->hidden * (header->activation == ESPTGPT_SWIGLU ? 2 : 1);
    reader->sound &= record->window > 0;
    layer->window = esptgpt_least(record->window, context);
    layer->attention_norm = read_norm(reader, &record->attention_norm);
    layer->mlp_norm = read_norm(reader, &record->mlp_norm);
    layer->qkv = read_matrix(reader, &record->qkv, query_width + 2 * header->kv_heads * header->head_size, width, false);
    layer->out = read_matrix(reader, &record->out, width, query_width, false);
    layer->up = read_matrix(reader, &record->up, up_rows, width, false);
    layer->down = read_matrix(reader, &record->down, width, header->hidden, header->activation <= ESPTGPT_RELU2);
}

/* Fills in a state that has its context and room for its layers. The header has been checked. */
esptgpt_status_t esptgpt_read_model(esptgpt_state_t *state, const esptgpt_config_t *config) {
    const esptgpt_header_t *header = state->header = config->segments->data;
    reader_t reader = {config, header, true};
    state->vocab = header->vocab;
    state->layer_count = header->layers;
    state->width = header->width;
    state->heads = header->heads;
    state->kv_heads = header->kv_heads;
    state->head_size = header->head_size;
    state->hidden = header->hidden;
    state->layer_norm = header->layer_norm;
    state->activation = header->activation;
    state->epsilon = esptgpt_scale(header->epsilon_mantissa, header->epsilon_exponent);

    array(&reader, header->tokenizer.offset, header->tokenizer.size);
    if (header->unknown_answer.size) array(&reader, header->unknown_answer.offset, header->unknown_answer.size);
    if (header->activation > ESPTGPT_RELU2)
        state->curve = array(&reader, header->curve, ESPTGPT_CURVE_LINES * sizeof *state->curve);
    state->rotary_rates = optional_array(&reader, header->rotary_rates, header->head_size / 2 * sizeof(uint32_t));
    if (!header->rotary_rates)
        state->positions = read_matrix(&reader, &header->positions, header->context, header->width, false);
    state->embedding = read_matrix(&reader, &header->embedding, header->vocab, header->width, false);
    state->head = header->head.codes ? read_matrix(&reader, &header->head, header->vocab, header->width, false)
                                     : state->embedding;
    state->final_norm = read_norm(&reader, &header->final_norm);
    for (uint32_t i = 0; i < header->layers; i++)
        read_layer(&reader, (const esptgpt_layer_record_t *)(header + 1) + i, state->context, &state->layers[i]);
    return reader.sound ? ESPTGPT_OK : ESPTGPT_MALFORMED;
}
