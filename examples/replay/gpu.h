/* The Vulkan that any compute program has: a device, buffers, copies and one queue. */
#ifndef GPU_H
#define GPU_H

#include "json.h"

#include <vulkan/vulkan.h>

/* Fails, naming the call, unless it succeeds. */
#define CHECK(call) check_result(call, #call)
void check_result(VkResult result, const char *call);

typedef struct {
    VkInstance instance;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkPhysicalDeviceMemoryProperties memory;
    int can_require_subgroup_size;
} Gpu;

typedef struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    VkDeviceAddress address;
    VkDeviceSize bytes;
} Buffer;

/* Opens the first device that has what `replay` needs, and enables no more than that. */
Gpu gpu_open(const Json *replay);
void gpu_close(const Gpu *gpu);

/* Device memory, filled with zeros. */
Buffer buffer_make(const Gpu *gpu, VkDeviceSize bytes);
void buffer_free(const Gpu *gpu, const Buffer *buffer);

/* These copy to and from the buffer's start, and wait. */
void buffer_write(const Gpu *gpu, const Buffer *buffer, const void *from, size_t bytes);
void buffer_read(const Gpu *gpu, const Buffer *buffer, void *to, size_t bytes);

VkCommandBuffer commands_begin(const Gpu *gpu);
/* Later commands, and the host, see all that the earlier ones wrote. */
void commands_barrier(VkCommandBuffer commands);
/* Ends with a barrier. */
void commands_end(VkCommandBuffer commands);
/* Submits them, and waits. */
void commands_run(const Gpu *gpu, VkCommandBuffer commands);

#endif
