/* The entry point of each cross-built extension, which makes mingw's OpenMP safe at two exits. */
#include <windows.h>

BOOL WINAPI DllMainCRTStartup(HANDLE library, DWORD reason, LPVOID exiting);

static DWORD locals_key;
static void (*free_locals)(void *);

/* mingw would free an ending thread's local variables before OpenMP's destructor reads them. So
   the linker sends their registration here, and the entry point, which runs later, frees them. */
int __wrap___mingwthr_key_dtor(DWORD key, void (*destructor)(void *)) {
    locals_key = key, free_locals = destructor;
    return 0;
}

BOOL WINAPI extension_entry(HANDLE library, DWORD reason, LPVOID exiting) {
    /* When a process exits, Windows kills its other threads first; OpenMP's destructor would then
       wait for ever on a lock that one of them held. */
    if (reason == DLL_PROCESS_DETACH && exiting) return TRUE;
    const BOOL done = DllMainCRTStartup(library, reason, exiting);
    void *locals = reason == DLL_THREAD_DETACH && free_locals ? TlsGetValue(locals_key) : NULL;
    if (locals) free_locals(locals);
    return done;
}
