/* What the engine's functions return, each code beside its text. */
#ifndef ESPTGPT_STATUS_H
#define ESPTGPT_STATUS_H

#define ESPTGPT_STATUSES(X) \
    X(ESPTGPT_OK, "ok") \
    X(ESPTGPT_DONE, "the text is complete") \
    X(ESPTGPT_NOT_A_MODEL, "there is no esptgpt model here") \
    X(ESPTGPT_NEWER_FORMAT, "the model is in a newer format than this engine reads") \
    X(ESPTGPT_TRUNCATED, "the model is cut short") \
    X(ESPTGPT_BAD_CHECKSUM, "the model is damaged: its checksum is wrong") \
    X(ESPTGPT_MALFORMED, "the model is damaged: its parts do not agree") \
    X(ESPTGPT_MISALIGNED, "the model does not start on a 16-byte boundary") \
    X(ESPTGPT_NO_MEMORY, "the memory given is too small for this model and context") \
    X(ESPTGPT_BAD_ARGUMENT, "an argument is out of range, or the model is not open") \
    X(ESPTGPT_PROMPT_TOO_LONG, "the prompt is too long") \
    X(ESPTGPT_SELF_CHECK_FAILED, "this chip does not compute what the PC did")

#define ESPTGPT_STATUS_NAME(name, text) name,
typedef enum { ESPTGPT_STATUSES(ESPTGPT_STATUS_NAME) ESPTGPT_STATUS_COUNT } esptgpt_status_t;

#endif
