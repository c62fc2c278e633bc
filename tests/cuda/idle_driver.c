/* A CUDA driver with two cards that accept everything and run nothing. On it, numba-cuda's real
   dispatcher, linker and argument packing can work on a machine with no card. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { SUCCESS = 0, NO_CONTEXT = 201, CARDS = 2, DEEPEST = 256 };
enum { MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

/* Tests read this. */
long launches[CARDS];

/* A card's one context is its number plus one. */
static __thread intptr_t contexts[DEEPEST];
static __thread int depth;
static intptr_t handles = 4096;

static intptr_t current(void) { return depth ? contexts[depth - 1] : 0; }
static int give(int *out, int value) { *out = value; return SUCCESS; }
static int give_handle(intptr_t *out, intptr_t value) { *out = value; return SUCCESS; }

int cuInit(void) { return SUCCESS; }
int cuDriverGetVersion(int *version) { return give(version, 13000); }
int cuDeviceGetCount(int *count) { return give(count, CARDS); }
int cuDeviceGet(int *card, int number) { return give(card, number); }
int cuDeviceGetName(char *name) { strcpy(name, "idle"); return SUCCESS; }
int cuDeviceGetUuid(char *uuid, int card) { memset(uuid, card + 1, 16); return SUCCESS; }

int cuDeviceGetAttribute(int *value, int attribute) {
  switch (attribute) {
    case MULTIPROCESSORS: return give(value, 132);
    case CAPABILITY_MAJOR: return give(value, 9);
    case CAPABILITY_MINOR: return give(value, 0);
    default: return give(value, 1);
  }
}

int cuMemGetInfo(size_t *free, size_t *total) { *free = *total = (size_t)80 << 30; return SUCCESS; }

int cuDevicePrimaryCtxRetain(intptr_t *context, int card) { return give_handle(context, card + 1); }
int cuCtxGetCurrent(intptr_t *context) { return give_handle(context, current()); }
int cuStreamGetCtx(void *stream, intptr_t *context) { return give_handle(context, current()); }
int cuCtxGetDevice(int *card) { return current() ? give(card, current() - 1) : NO_CONTEXT; }
int cuCtxPushCurrent(intptr_t context) { contexts[depth++] = context; return SUCCESS; }

int cuCtxPopCurrent(intptr_t *context) {
  if (context) *context = current();
  depth -= depth > 0;
  return SUCCESS;
}

int cuCtxSetCurrent(intptr_t context) {
  cuCtxPopCurrent(NULL);
  return cuCtxPushCurrent(context);
}

int cuLibraryLoadData(intptr_t *library) { return give_handle(library, handles += 16); }
int cuLibraryGetKernel(intptr_t *kernel) { return give_handle(kernel, handles += 16); }
int cuKernelGetAttribute(int *value) { return give(value, 0); }

int cuLaunchKernelEx(void) {
  if (!current()) return NO_CONTEXT;
  launches[current() - 1]++;
  return SUCCESS;
}

/* The bindings find every function through this one. Those not written above just succeed. */
int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
  Dl_info library;
  dladdr(cuInit, &library);
  *function = dlsym(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
  if (!*function) *function = cuInit;
  return status ? give(status, SUCCESS) : SUCCESS;
}
