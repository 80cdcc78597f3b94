/* The virtual board on Windows. */
#include "system.h"

#ifdef _WIN32
#include <stdlib.h>
#include <windows.h>

#include <shellapi.h>

FILE *system_open_argument(char **arguments) {
    (void)arguments; /* they are in the local code page, which cannot spell every user's name */
    int count;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    return wide && count > 1 ? _wfopen(wide[1], L"rb") : NULL;
}

int system_read(uint8_t *bytes, size_t capacity, int milliseconds) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    ULONGLONG deadline = GetTickCount64() + (ULONGLONG)milliseconds;
    DWORD count;
    /* A pipe cannot be waited for. Peeking fails on a file or a closed pipe, and reading those does not block. */
    while (PeekNamedPipe(input, NULL, 0, NULL, &count, NULL) && count == 0) {
        if (GetTickCount64() >= deadline) return PORT_NOTHING;
        Sleep(1);
    }
    return ReadFile(input, bytes, (DWORD)capacity, &count, NULL) && count ? (int)count : PORT_CLOSED;
}

void port_write(const char *bytes, size_t count) {
    DWORD written;
    if (!WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), bytes, (DWORD)count, &written, NULL)) exit(EXIT_SUCCESS);
}

uint32_t port_ticks(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    LONGLONG seconds = now.QuadPart / frequency.QuadPart, rest = now.QuadPart % frequency.QuadPart;
    return (uint32_t)(seconds * SYSTEM_TICKS_PER_SECOND + rest * SYSTEM_TICKS_PER_SECOND / frequency.QuadPart);
}

static HANDLE bells[2];

void handover_sleep(handover_side_t side) { WaitForSingleObject(bells[side], INFINITE); }

void handover_wake(handover_side_t side) { SetEvent(bells[side]); }

static DWORD WINAPI serve(void *handover) {
    handover_serve(handover);
    return 0;
}

bool system_start_helper(handover_t *handover) {
    for (int side = 0; side < 2; side++) bells[side] = CreateEventW(NULL, FALSE, FALSE, NULL);
    return bells[0] && bells[1] && CreateThread(NULL, 0, serve, handover, 0, NULL);
}
#endif
