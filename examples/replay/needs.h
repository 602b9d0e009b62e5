/* Checks a device against what an export needs. A driver does not refuse a module that uses what
 * it lacks: it crashes, or computes something else. */
#ifndef NEEDS_H
#define NEEDS_H

#include "json.h"

#include <vulkan/vulkan.h>

enum { EXTENSION_COUNT = 6 };

/* The structs point to each other, so this must not be moved. */
typedef struct {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
    VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR layout;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic;
    VkPhysicalDeviceShaderFloat8FeaturesEXT float8;
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16;
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrix2;
} Features;

/* What to make a logical device with. */
typedef struct {
    Features features;
    const char *extensions[EXTENSION_COUNT];
    uint32_t extension_count;
    int can_require_subgroup_size;
} Needs;

/* Gives what the device lacks; or null, and then `needs` holds just what `replay` lists. */
const char *find_needs(VkInstance, VkPhysicalDevice, const Json *replay, Needs *needs);

#endif
