// A stand-in for NVIDIA's driver library that runs nothing and records a program's launches for `bench/estimate
// --launches`.
//
//   cc -O2 -shared -fPIC libcuda.c -o FOLDER/libcuda.so.1
//   LD_LIBRARY_PATH=FOLDER RECORD_TO=FOLDER RECORD_MULTIPROCESSORS=128 PROGRAM
//
// It suits a one-threaded program that loads PTX through the driver API, and that never depends on a kernel's results.
// It writes FOLDER/module-N.ptx and FOLDER/launches.jsonl, whose lines `read_launches` in workload.py describes.
// A graph's launches are recorded once, when captured. Blocking uploads are taken to be weights, loaded before the
// frame, and asynchronous copies to be the frame's own. RECORD_TABLES=N marks the first N uploads as tables.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NOT_FOUND = 500, MAX_PARAMETERS = 256 };
enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

typedef struct {
    int number;
    char *text;
} Module;

typedef struct {
    const Module *module;
    char *name;
    int parameter_count, parameter_bytes[MAX_PARAMETERS];
} Function;

static void fail(const char *message, const char *subject) {
    fprintf(stderr, "recorder: %s: %s\n", message, subject);
    exit(1);
}

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static FILE *create(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("RECORD_TO") ? getenv("RECORD_TO") : ".", name);
    FILE *file = fopen(path, "w");
    if (!file) fail("cannot write", path);
    return file;
}

static FILE *journal(void) {
    static FILE *file;
    if (!file) setlinebuf(file = create("launches.jsonl"));
    return file;
}

int cuDeviceGetName(char *name, int bytes, int device) {
    snprintf(name, bytes, "recorder");
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (attribute == MULTIPROCESSOR_COUNT) *value = setting("RECORD_MULTIPROCESSORS", 128);
    else if (attribute == CAPABILITY_MAJOR) *value = setting("RECORD_CAPABILITY", 89) / 10;
    else if (attribute == CAPABILITY_MINOR) *value = setting("RECORD_CAPABILITY", 89) % 10;
    else fail("unknown attribute", "cuDeviceGetAttribute");
    return SUCCESS;
}

// An address holds its buffer's number in the upper half.
int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    static unsigned count;
    *address = (uint64_t)++count << 32;
    fprintf(journal(), "{\"buffer\":%u,\"bytes\":%zu}\n", count, bytes);
    return SUCCESS;
}

int cuMemAllocHost_v2(void **pointer, size_t bytes) {
    if (!(*pointer = calloc(bytes + 1, 1))) fail("out of memory", "cuMemAllocHost");
    return SUCCESS;
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
    static int uploads;
    const char *role = uploads++ < setting("RECORD_TABLES", 0) ? "table" : "weights";
    fprintf(journal(), "{\"%s\":%u}\n", role, (unsigned)(to >> 32));
    return SUCCESS;
}

static int transfer(size_t bytes) {
    fprintf(journal(), "{\"transfer_bytes\":%zu}\n", bytes);
    return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) { return transfer(bytes); }
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) { return transfer(bytes); }

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void *stream) {
    fail("copies on the device are not modelled", "cuMemcpyDtoDAsync");
    return SUCCESS;
}

int cuModuleLoadData(Module **module, const char *text) {
    static int count;
    char name[32];
    if (!strstr(text, ".entry")) fail("only PTX can be recorded", "cuModuleLoadData");
    *module = malloc(sizeof **module);
    **module = (Module){count++, strdup(text)};
    snprintf(name, sizeof name, "module-%d.ptx", (*module)->number);
    FILE *file = create(name);
    fputs(text, file);
    fclose(file);
    return SUCCESS;
}

// Reads the sizes in a list such as `(.param .u64 a, .param .f32 b)`.
static void read_parameters(Function *function, const char *list) {
    const char *end = strchr(list, ')');
    for (const char *at = list; (at = strstr(at, ".param")) && at < end; at++) {
        int bits = 0;
        sscanf(at, ".param .%*[bsuf]%d", &bits);
        if ((bits != 32 && bits != 64) || function->parameter_count == MAX_PARAMETERS)
            fail("parameters must be at most 256 scalars of 32 or 64 bits", function->name);
        function->parameter_bytes[function->parameter_count++] = bits / 8;
    }
}

int cuModuleGetFunction(Function **function, const Module *module, const char *name) {
    char heading[1024];
    snprintf(heading, sizeof heading, ".entry %s(", name);
    const char *list = strstr(module->text, heading);
    if (!list) return NOT_FOUND;
    *function = malloc(sizeof **function);
    **function = (Function){.module = module, .name = strdup(name)};
    read_parameters(*function, list);
    return SUCCESS;
}

int cuLaunchKernel(const Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned lanes_x,
                   unsigned lanes_y, unsigned lanes_z, unsigned shared, void *stream, void **values, void **extra) {
    if (lanes_y != 1 || lanes_z != 1 || extra) fail("needs a 1-D workgroup and plain arguments", function->name);
    fprintf(journal(), "{\"entry\":\"%s\",\"file\":\"module-%d.ptx\",", function->name, function->module->number);
    fprintf(journal(), "\"grid\":[%u,%u,%u],\"lanes\":%u,", grid_x, grid_y, grid_z, lanes_x);
    fprintf(journal(), "\"shared_bytes\":%u,\"arguments\":[", shared);
    for (int i = 0; i < function->parameter_count; i++) {
        unsigned long long bits = 0;
        memcpy(&bits, values[i], function->parameter_bytes[i]);
        fprintf(journal(), "%s[%d,%llu]", i ? "," : "", function->parameter_bytes[i], bits);
    }
    fprintf(journal(), "]}\n");
    return SUCCESS;
}

#define IGNORE(name) \
    int name() { return SUCCESS; }
IGNORE(cuInit)
IGNORE(cuGetErrorString)
IGNORE(cuDeviceGet)
IGNORE(cuDevicePrimaryCtxRetain)
IGNORE(cuCtxSetCurrent)
IGNORE(cuMemFree_v2)
IGNORE(cuMemFreeHost)
IGNORE(cuMemcpyDtoH_v2)
IGNORE(cuMemsetD8_v2)
IGNORE(cuMemsetD8Async)
IGNORE(cuFuncSetAttribute)
IGNORE(cuStreamCreate)
IGNORE(cuStreamSynchronize)
IGNORE(cuStreamBeginCapture_v2)
IGNORE(cuStreamEndCapture)
IGNORE(cuGraphInstantiateWithFlags)
IGNORE(cuGraphLaunch)
IGNORE(cuGraphExecDestroy)
IGNORE(cuGraphDestroy)
IGNORE(cuEventCreate)
IGNORE(cuEventRecord)
IGNORE(cuEventSynchronize)
IGNORE(cuEventElapsedTime)
