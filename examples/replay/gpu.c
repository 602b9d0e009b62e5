#include "gpu.h"
#include "needs.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

void check_result(VkResult result, const char *call) {
    if (result != VK_SUCCESS) fail("%.*s failed with %d", (int)strcspn(call, "("), call, result);
}

static VkPhysicalDevice choose_device(VkInstance instance, const Json *replay, Needs *needs) {
    uint32_t count = 0;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, NULL));
    VkPhysicalDevice *devices = allocate(count, sizeof *devices), chosen = VK_NULL_HANDLE;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, devices));
    const char *missing = "Vulkan";
    for (uint32_t i = 0; missing && i < count; i++)
        missing = find_needs(instance, chosen = devices[i], replay, needs);
    free(devices);
    if (missing)
        fail("no device here runs %s; the last lacks %s", json_string(replay, "target"), missing);
    return chosen;
}

static uint32_t compute_family(VkPhysicalDevice device) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families);
    for (uint32_t i = 0; i < count; i++)
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) return i;
    fail("the device has no compute queue");
}

Gpu gpu_open(const Json *replay) {
    Gpu gpu;
    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .apiVersion = VK_API_VERSION_1_3,
    };
    VkInstanceCreateInfo instance = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &application,
    };
    CHECK(vkCreateInstance(&instance, NULL, &gpu.instance));

    Needs needs;
    VkPhysicalDevice physical = choose_device(gpu.instance, replay, &needs);
    vkGetPhysicalDeviceMemoryProperties(physical, &gpu.memory);
    gpu.can_require_subgroup_size = needs.can_require_subgroup_size;
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = compute_family(physical),
        .queueCount = 1,
        .pQueuePriorities = &priority,
    };
    VkDeviceCreateInfo device = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &needs.features.core,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = needs.extension_count,
        .ppEnabledExtensionNames = needs.extensions,
    };
    CHECK(vkCreateDevice(physical, &device, NULL, &gpu.device));
    vkGetDeviceQueue(gpu.device, queue.queueFamilyIndex, 0, &gpu.queue);
    VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .queueFamilyIndex = queue.queueFamilyIndex,
    };
    CHECK(vkCreateCommandPool(gpu.device, &pool, NULL, &gpu.pool));
    return gpu;
}

void gpu_close(const Gpu *gpu) {
    vkDestroyCommandPool(gpu->device, gpu->pool, NULL);
    vkDestroyDevice(gpu->device, NULL);
    vkDestroyInstance(gpu->instance, NULL);
}

VkCommandBuffer commands_begin(const Gpu *gpu) {
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo one = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = gpu->pool,
        .commandBufferCount = 1,
    };
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CHECK(vkAllocateCommandBuffers(gpu->device, &one, &commands));
    CHECK(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

void commands_barrier(VkCommandBuffer commands) {
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask =
            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT,
    };
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, all, all | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, NULL,
                         0, NULL);
}

void commands_end(VkCommandBuffer commands) {
    commands_barrier(commands);
    CHECK(vkEndCommandBuffer(commands));
}

void commands_run(const Gpu *gpu, VkCommandBuffer commands) {
    VkSubmitInfo submission = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .commandBufferCount = 1,
        .pCommandBuffers = &commands,
    };
    CHECK(vkQueueSubmit(gpu->queue, 1, &submission, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(gpu->queue));
}

static void run_once(const Gpu *gpu, VkCommandBuffer commands) {
    commands_end(commands);
    commands_run(gpu, commands);
    vkFreeCommandBuffers(gpu->device, gpu->pool, 1, &commands);
}

static uint32_t memory_type(const Gpu *gpu, uint32_t allowed, VkMemoryPropertyFlags flags) {
    for (uint32_t i = 0; i < gpu->memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (gpu->memory.memoryTypes[i].propertyFlags & flags) == flags)
            return i;
    fail("no memory type fits a buffer");
}

static Buffer buffer_in(const Gpu *gpu, VkDeviceSize bytes, VkMemoryPropertyFlags flags) {
    Buffer buffer = {.bytes = bytes};
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        /* A fill covers only whole words. */
        .size = (bytes + 3) / 4 * 4,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    CHECK(vkCreateBuffer(gpu->device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu->device, buffer.handle, &needs);
    VkMemoryAllocateFlagsInfo addressed = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT,
    };
    VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .pNext = &addressed,
        .allocationSize = needs.size,
        .memoryTypeIndex = memory_type(gpu, needs.memoryTypeBits, flags),
    };
    CHECK(vkAllocateMemory(gpu->device, &memory, NULL, &buffer.memory));
    CHECK(vkBindBufferMemory(gpu->device, buffer.handle, buffer.memory, 0));
    VkBufferDeviceAddressInfo address = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
        .buffer = buffer.handle,
    };
    buffer.address = vkGetBufferDeviceAddress(gpu->device, &address);
    return buffer;
}

Buffer buffer_make(const Gpu *gpu, VkDeviceSize bytes) {
    Buffer buffer = buffer_in(gpu, bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    VkCommandBuffer commands = commands_begin(gpu);
    vkCmdFillBuffer(commands, buffer.handle, 0, VK_WHOLE_SIZE, 0);
    run_once(gpu, commands);
    return buffer;
}

void buffer_free(const Gpu *gpu, const Buffer *buffer) {
    vkDestroyBuffer(gpu->device, buffer->handle, NULL);
    vkFreeMemory(gpu->device, buffer->memory, NULL);
}

/* Copies through a buffer that the host can map: from `from`, or if that is null, to `to`. */
static void copy(const Gpu *gpu, const Buffer *buffer, const void *from, void *to, size_t bytes) {
    if (bytes == 0) return;
    Buffer staging = buffer_in(
        gpu, bytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    void *mapped;
    CHECK(vkMapMemory(gpu->device, staging.memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    if (from) memcpy(mapped, from, bytes);
    VkCommandBuffer commands = commands_begin(gpu);
    VkBufferCopy region = {.size = bytes};
    vkCmdCopyBuffer(commands, from ? staging.handle : buffer->handle,
                    from ? buffer->handle : staging.handle, 1, &region);
    run_once(gpu, commands);
    if (!from) memcpy(to, mapped, bytes);
    buffer_free(gpu, &staging);
}

void buffer_write(const Gpu *gpu, const Buffer *buffer, const void *from, size_t bytes) {
    copy(gpu, buffer, from, NULL, bytes);
}

void buffer_read(const Gpu *gpu, const Buffer *buffer, void *to, size_t bytes) {
    copy(gpu, buffer, NULL, to, bytes);
}
