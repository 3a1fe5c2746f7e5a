/* Preloaded into a test's own process: asks `hook` before each call that changes a file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/types.h>
#include <unistd.h>

/* Answers 0 to let the call happen, or the errno with which it fails. */
typedef int (*Hook)(const char *call, int descriptor, long offset, long size);
static Hook hook;
static int asking;

void set_hook(Hook function) { hook = function; }

static int refused(const char *call, int descriptor, long offset, long size) {
    if (!hook || asking) return 0;
    asking = 1;
    int answer = hook(call, descriptor, offset, size);
    asking = 0;
    if (answer) errno = answer;
    return answer;
}

#define WRAP(type, name, parameters, arguments, ...)         \
    type name parameters {                                   \
        static type (*real) parameters;                      \
        if (!real) real = dlsym(RTLD_NEXT, #name);           \
        return refused(__VA_ARGS__) ? -1 : real arguments;   \
    }

WRAP(ssize_t, write, (int d, const void *b, size_t n), (d, b, n),
     "write", d, lseek(d, 0, SEEK_CUR), n)
WRAP(ssize_t, pwrite, (int d, const void *b, size_t n, off_t o), (d, b, n, o), "write", d, o, n)
WRAP(ssize_t, pwrite64, (int d, const void *b, size_t n, off64_t o), (d, b, n, o), "write", d, o, n)
WRAP(int, ftruncate, (int d, off_t n), (d, n), "truncate", d, n, 0)
WRAP(int, ftruncate64, (int d, off64_t n), (d, n), "truncate", d, n, 0)
WRAP(int, fsync, (int d), (d), "sync", d, 0, 0)
WRAP(int, fdatasync, (int d), (d), "sync", d, 0, 0)
WRAP(int, rename, (const char *a, const char *b), (a, b), "rename", -1, 0, 0)
WRAP(int, symlink, (const char *a, const char *b), (a, b), "symlink", -1, 0, 0)
WRAP(int, unlink, (const char *a), (a), "unlink", -1, 0, 0)
WRAP(int, mkdir, (const char *a, mode_t m), (a, m), "mkdir", -1, 0, 0)
