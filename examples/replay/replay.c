/* Replays what `tilekiln export` wrote for a spirv-* target. docs/hosts.md defines the files.
 *
 * An export is code: its binaries and arguments are trusted to stay inside its buffers. */

#include "gpu.h"
#include "json.h"
#include "util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: replay FOLDER [NAME=FILE]... [next [NAME=FILE]...]...\n"
    "Runs one frame, and one more for each `next`. An input is read from its FILE before the\n"
    "frame, and an output is written to its FILE after it. Files hold raw bytes.\n";

typedef struct {
    VkPipelineLayout layout;
    VkPipeline pipeline;
    uint32_t argument_bytes;
} Kernel;

typedef struct {
    const char *folder;
    Json json;
    Gpu gpu;
    Buffer *buffers;
    Kernel *kernels;
    size_t buffer_count, kernel_count;
} Replay;

static Buffer make_buffer(const Replay *replay, const Json *described) {
    if (json_number(described, "bytes") == 0) fail("a buffer has no bytes");
    return buffer_make(&replay->gpu, json_index(described, "bytes", UINT32_MAX));
}

static VkShaderModule load_module(const Replay *replay, const char *name) {
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    void *code = read_file(replay->folder, name, &info.codeSize);
    info.pCode = code;
    if (info.codeSize < 20 || info.codeSize % 4 || info.pCode[0] != 0x07230203)
        fail("%s is not SPIR-V", name);
    VkShaderModule module;
    CHECK(vkCreateShaderModule(replay->gpu.device, &info, NULL, &module));
    free(code);
    return module;
}

/* A kernel has no descriptors: its argument block is the push constants. */
static Kernel load_kernel(const Replay *replay, const Json *described) {
    VkDevice device = replay->gpu.device;
    Kernel kernel = {.argument_bytes = (uint32_t)json_number(described, "argument_bytes")};
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kernel.argument_bytes};
    VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .pushConstantRangeCount = kernel.argument_bytes > 0,
        .pPushConstantRanges = &range,
    };
    CHECK(vkCreatePipelineLayout(device, &layout, NULL, &kernel.layout));

    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
    };
    VkPipelineShaderStageCreateInfo stage = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
        .stage = VK_SHADER_STAGE_COMPUTE_BIT,
        .module = load_module(replay, json_string(described, "file")),
        .pName = json_string(described, "entry"),
    };
    if (json_find(described, "subgroup_lanes")) {
        subgroup.requiredSubgroupSize = (uint32_t)json_number(described, "subgroup_lanes");
        stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        stage.pNext = replay->gpu.can_require_subgroup_size ? &subgroup : NULL;
    }
    VkComputePipelineCreateInfo pipeline = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = stage,
        .layout = kernel.layout,
    };
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &pipeline, NULL, &kernel.pipeline));
    vkDestroyShaderModule(device, stage.module, NULL);
    return kernel;
}

static void free_kernel(const Replay *replay, const Kernel *kernel) {
    vkDestroyPipeline(replay->gpu.device, kernel->pipeline, NULL);
    vkDestroyPipelineLayout(replay->gpu.device, kernel->layout, NULL);
}

/* Whether the driver has a layout of matrices that the kernels assume. If not, they are wrong. */
static int passes_probe(const Replay *replay, const Json *probe) {
    size_t bytes, after_bytes;
    char *words = read_file(replay->folder, json_string(probe, "before"), &bytes);
    char *after = read_file(replay->folder, json_string(probe, "after"), &after_bytes);
    if (bytes == 0 || bytes != after_bytes) fail("a probe's files are not of one size");
    Kernel kernel = load_kernel(replay, probe);
    Buffer buffer = buffer_make(&replay->gpu, bytes);
    buffer_write(&replay->gpu, &buffer, words, bytes);

    VkCommandBuffer commands = commands_begin(&replay->gpu);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
    vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof buffer.address, &buffer.address);
    vkCmdDispatch(commands, 1, 1, 1);
    commands_end(commands);
    commands_run(&replay->gpu, commands);

    buffer_read(&replay->gpu, &buffer, words, bytes);
    int passes = memcmp(words, after, bytes) == 0;
    buffer_free(&replay->gpu, &buffer);
    free_kernel(replay, &kernel);
    free(words);
    free(after);
    return passes;
}

static void check_layouts(const Replay *replay) {
    if (!json_find(&replay->json, "probes")) return;
    const Json *probes = json_list(&replay->json, "probes");
    for (size_t i = 0; i < probes->count; i++)
        if (!passes_probe(replay, &probes->items[i]))
            fail("this driver has other layouts than %s assumes; export for %s",
                 json_string(&replay->json, "target"), json_string(&replay->json, "fallback"));
}

static const Buffer *buffer_of(const Replay *replay, const Json *object) {
    return &replay->buffers[json_index(object, "buffer", replay->buffer_count)];
}

static void put_argument(const Replay *replay, const Json *argument, uint8_t *block, size_t size) {
    int is_address = json_find(argument, "buffer") != NULL;
    uint64_t value =
        is_address ? buffer_of(replay, argument)->address : json_number(argument, "bits");
    size_t offset = json_index(argument, "offset_bytes", size), bytes = is_address ? 8 : 4;
    if (offset + bytes > size) fail("an argument ends after its block");
    for (size_t i = 0; i < bytes; i++) block[offset + i] = (uint8_t)(value >> 8 * i);
}

/* An argument table holds the addresses of other buffers, so all must have been made. */
static void fill_buffer(const Replay *replay, const Buffer *buffer, const Json *described) {
    const char *name = json_find(described, "file") ? json_string(described, "file") : NULL;
    const Json *arguments =
        json_find(described, "arguments") ? json_list(described, "arguments") : NULL;
    if (!name && !arguments) return;
    size_t bytes = buffer->bytes;
    char *contents = name ? read_file(replay->folder, name, &bytes) : allocate(bytes, 1);
    if (bytes != buffer->bytes) fail("%s is not of its buffer's size", name);
    for (size_t i = 0; arguments && i < arguments->count; i++)
        put_argument(replay, &arguments->items[i], (uint8_t *)contents, bytes);
    buffer_write(&replay->gpu, buffer, contents, bytes);
    free(contents);
}

static void record_launch(const Replay *replay, VkCommandBuffer commands, const Json *launch) {
    const Kernel *kernel = &replay->kernels[json_index(launch, "kernel", replay->kernel_count)];
    const Json *arguments = json_list(launch, "arguments");
    uint8_t *block = allocate(kernel->argument_bytes, 1);
    for (size_t i = 0; i < arguments->count; i++)
        put_argument(replay, &arguments->items[i], block, kernel->argument_bytes);
    uint32_t grid[3];
    for (size_t axis = 0; axis < 3; axis++)
        grid[axis] = (uint32_t)json_number_at(json_list(launch, "grid"), axis, 65536);

    if (json_number(launch, "barrier")) commands_barrier(commands);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    if (kernel->argument_bytes)
        vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           kernel->argument_bytes, block);
    vkCmdDispatch(commands, grid[0], grid[1], grid[2]);
    free(block);
}

static VkCommandBuffer record_frame(const Replay *replay) {
    const Json *cleared = json_list(&replay->json, "cleared");
    const Json *launches = json_list(&replay->json, "launches");
    VkCommandBuffer commands = commands_begin(&replay->gpu);
    for (size_t i = 0; i < cleared->count; i++) {
        const Buffer *buffer = &replay->buffers[json_number_at(cleared, i, replay->buffer_count)];
        vkCmdFillBuffer(commands, buffer->handle, 0, VK_WHOLE_SIZE, 0);
    }
    for (size_t i = 0; i < launches->count; i++)
        record_launch(replay, commands, &launches->items[i]);
    commands_end(commands);
    return commands;
}

/* The input or output that a NAME=FILE names, or null. */
static const Json *find_port(const Replay *replay, const char *kind, const char *setting) {
    const Json *ports = json_list(&replay->json, kind);
    for (size_t i = 0; i < ports->count; i++) {
        const char *name = json_string(&ports->items[i], "name");
        size_t length = strlen(name);
        if (strncmp(setting, name, length) == 0 && setting[length] == '=') return &ports->items[i];
    }
    return NULL;
}

static void transfer(const Replay *replay, const char *kind, char **settings, char **end) {
    for (; settings < end; settings++) {
        const Json *port = find_port(replay, kind, *settings);
        if (!port) continue;
        const char *path = strchr(*settings, '=') + 1;
        const Buffer *buffer = buffer_of(replay, port);
        size_t bytes = json_index(port, "bytes", buffer->bytes + 1), found;
        char *contents;
        if (strcmp(kind, "inputs") == 0) {
            contents = read_file(NULL, path, &found);
            if (found != bytes) fail("%s has %zu bytes, not %zu", path, found, bytes);
            buffer_write(&replay->gpu, buffer, contents, bytes);
        } else {
            contents = allocate(bytes, 1);
            buffer_read(&replay->gpu, buffer, contents, bytes);
            write_file(path, contents, bytes);
        }
        free(contents);
    }
}

static void load(Replay *replay) {
    const Json *buffers = json_list(&replay->json, "buffers");
    const Json *kernels = json_list(&replay->json, "kernels");
    replay->gpu = gpu_open(&replay->json);
    check_layouts(replay);
    replay->buffers = allocate(replay->buffer_count = buffers->count, sizeof(Buffer));
    replay->kernels = allocate(replay->kernel_count = kernels->count, sizeof(Kernel));
    for (size_t i = 0; i < buffers->count; i++)
        replay->buffers[i] = make_buffer(replay, &buffers->items[i]);
    for (size_t i = 0; i < buffers->count; i++)
        fill_buffer(replay, &replay->buffers[i], &buffers->items[i]);
    for (size_t i = 0; i < kernels->count; i++)
        replay->kernels[i] = load_kernel(replay, &kernels->items[i]);
}

static void unload(Replay *replay) {
    for (size_t i = 0; i < replay->kernel_count; i++) free_kernel(replay, &replay->kernels[i]);
    for (size_t i = 0; i < replay->buffer_count; i++)
        buffer_free(&replay->gpu, &replay->buffers[i]);
    gpu_close(&replay->gpu);
    free(replay->kernels);
    free(replay->buffers);
}

static int is_next(const char *word) {
    return strcmp(word, "next") == 0;
}

int main(int count, char **words) {
    if (count < 2 || words[1][0] == '-') return fputs(USAGE, stderr), 2;
    size_t bytes;
    char *text = read_file(words[1], "replay.json", &bytes), **end = words + count;
    Replay replay = {.folder = words[1], .json = json_parse(text)};
    uint64_t version = json_number(&replay.json, "version");
    if (version < 1 || version > 4) fail("this program reads only versions 1 to 4");
    if (strcmp(json_string(&replay.json, "api"), "vulkan") != 0)
        fail("the export is for %s; make one for a spirv-* target",
             json_string(&replay.json, "target"));
    for (char **word = words + 2; word < end; word++)
        if (!is_next(*word) && !find_port(&replay, "inputs", *word) &&
            !find_port(&replay, "outputs", *word))
            fail("`%s` is not NAME=FILE for one of replay.json's inputs or outputs", *word);

    load(&replay);
    VkCommandBuffer frame = record_frame(&replay);
    for (char **last = words + 1; last < end;) {
        char **first = ++last;
        while (last < end && !is_next(*last)) last++;
        transfer(&replay, "inputs", first, last);
        commands_run(&replay.gpu, frame);
        transfer(&replay, "outputs", first, last);
    }
    unload(&replay);
    json_free(&replay.json);
    free(text);
    return 0;
}
