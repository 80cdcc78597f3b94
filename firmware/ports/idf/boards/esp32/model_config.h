/* Made by esptgpt. With zeros here, the firmware takes any model that fits, at the model's own context. */
#ifndef MODEL_CONFIG_H
#define MODEL_CONFIG_H

#define MODEL_PARAMETERS 0u
#define MODEL_VOCAB 0u
#define MODEL_LAYERS 0u
#define MODEL_WIDTH 0u
#define MODEL_CONTEXT 0u

#endif
