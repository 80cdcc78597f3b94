/* Tasks, time and the watchdog. Time is simulated: each reading of the cycle counter takes STEP_MS / 2. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "idf.h"

enum { WATCHDOG_MS = 5000 }; /* ESP-IDF's default, which is stricter than the firmware's own */

static struct task {
    sem_t notices;
    bool exists, idle;
    void (*run)(void *);
    void *argument;
} tasks[2];
static __thread struct task *current = tasks;
static TickType_t now, fed;

long standin_setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

TickType_t xTaskGetTickCount(void) { return now; }

void standin_pass_time(TickType_t ticks) { now += ticks; }

uint32_t esp_cpu_get_cycle_count(void) {
    now += (TickType_t)standin_setting("STEP_MS", 2) / 2;
    if (now - fed > WATCHDOG_MS) {
        fputs("Task watchdog got triggered\n", stderr);
        exit(EXIT_FAILURE);
    }
    return now * 1000 * CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ;
}

/* A delay of one tick may end at once, so it feeds nothing. If the second core never idles, this never returns. */
void vTaskDelay(TickType_t ticks) {
    while (tasks[1].exists && !__atomic_load_n(&tasks[1].idle, __ATOMIC_SEQ_CST)) usleep(50);
    now += ticks;
    if (ticks > 1) fed = now;
}

TaskHandle_t xTaskGetCurrentTaskHandle(void) { return current; }

static void *run_task(void *task) {
    current = task;
    current->run(current->argument);
    abort(); /* as FreeRTOS does when a task returns */
}

int xTaskCreatePinnedToCore(void (*run)(void *), const char *name, uint32_t stack_bytes, void *argument,
                            unsigned priority, TaskHandle_t *task, int core) {
    pthread_t thread;
    if (!name || !stack_bytes || !priority || core != 1) return !pdPASS;
    *task = &tasks[1];
    tasks[1].exists = true;
    tasks[1].run = run;
    tasks[1].argument = argument;
    return pthread_create(&thread, NULL, run_task, *task) == 0;
}

uint32_t ulTaskNotifyTake(int clear, TickType_t ticks) {
    uint32_t notices = 1;
    if (ticks != portMAX_DELAY) abort();
    __atomic_store_n(&current->idle, true, __ATOMIC_SEQ_CST);
    sem_wait(&current->notices);
    __atomic_store_n(&current->idle, false, __ATOMIC_SEQ_CST);
    while (clear && sem_trywait(&current->notices) == 0) notices++;
    return notices;
}

int xTaskNotifyGive(TaskHandle_t task) { return sem_post(&task->notices) == 0; }

esp_reset_reason_t esp_reset_reason(void) { return (esp_reset_reason_t)standin_setting("RESET", ESP_RST_POWERON); }

uint32_t esp_random(void) { return (uint32_t)standin_setting("RANDOM", 7); }

void bootloader_random_enable(void) {}

void bootloader_random_disable(void) {}

int main(void) {
    for (int core = 0; core < 2; core++) sem_init(&tasks[core].notices, 0, 0);
    app_main();
    return EXIT_FAILURE;
}
