/* The second core, as a task that serves the hand-over. */
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

#include "board_config.h"
#include "handover.h"
#include "idf_port.h"

enum { HELPER_STACK_BYTES = 5120, HELPER_PRIORITY = 1, HELPER_CORE = 1 };

static TaskHandle_t tasks[2];

void handover_sleep(handover_side_t side) {
    (void)side; /* it is the running task */
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
}

void handover_wake(handover_side_t side) { xTaskNotifyGive(tasks[side]); }

static void serve(void *handover) { handover_serve(handover); }

void idf_start_second_core(port_t *port) {
    static handover_t handover;
    tasks[HANDOVER_LEADER] = xTaskGetCurrentTaskHandle();
    if (BOARD_TWO_CORES && xTaskCreatePinnedToCore(serve, "esptgpt", HELPER_STACK_BYTES, &handover, HELPER_PRIORITY,
                                                   &tasks[HANDOVER_HELPER], HELPER_CORE) == pdPASS) {
        port->share = handover_share;
        port->cores = &handover;
    }
}
