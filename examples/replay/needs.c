#include "needs.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *name;
    size_t offset;
} Flag;

#define FEATURE(owner, name) {#name, offsetof(Features, owner.name)}
static const Flag FEATURES[] = {
    FEATURE(core.features, shaderInt16),
    FEATURE(core.features, shaderInt64),
    FEATURE(v11, storageBuffer16BitAccess),
    FEATURE(v12, bufferDeviceAddress),
    FEATURE(v12, shaderFloat16),
    FEATURE(v12, shaderInt8),
    FEATURE(v12, storageBuffer8BitAccess),
    FEATURE(v12, vulkanMemoryModel),
    FEATURE(v13, computeFullSubgroups),
    FEATURE(v13, subgroupSizeControl),
    FEATURE(matrix, cooperativeMatrix),
    FEATURE(layout, workgroupMemoryExplicitLayout),
    FEATURE(layout, workgroupMemoryExplicitLayout8BitAccess),
    FEATURE(layout, workgroupMemoryExplicitLayout16BitAccess),
    FEATURE(atomic, shaderBufferFloat32AtomicAdd),
    FEATURE(float8, shaderFloat8),
    FEATURE(float8, shaderFloat8CooperativeMatrix),
    FEATURE(bfloat16, shaderBFloat16Type),
    FEATURE(bfloat16, shaderBFloat16CooperativeMatrix),
    FEATURE(matrix2, cooperativeMatrixConversions),
    FEATURE(matrix2, cooperativeMatrixPerElementOperations),
};

/* A device has these or not; they are not enabled. */
#define PROPERTY(name) {#name, offsetof(VkPhysicalDeviceVulkan12Properties, name)}
static const Flag PROPERTIES[] = {
    PROPERTY(shaderDenormPreserveFloat16),
    PROPERTY(shaderRoundingModeRTEFloat16),
    PROPERTY(shaderRoundingModeRTEFloat32),
    PROPERTY(shaderSignedZeroInfNanPreserveFloat16),
    PROPERTY(shaderSignedZeroInfNanPreserveFloat32),
};

#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name
static const struct {
    const char *name;
    size_t offset;
    VkStructureType type;
} EXTENSIONS[EXTENSION_COUNT] = {
    {"VK_KHR_cooperative_matrix", offsetof(Features, matrix),
     TYPE(COOPERATIVE_MATRIX_FEATURES_KHR)},
    {"VK_KHR_workgroup_memory_explicit_layout", offsetof(Features, layout),
     TYPE(WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR)},
    {"VK_EXT_shader_atomic_float", offsetof(Features, atomic),
     TYPE(SHADER_ATOMIC_FLOAT_FEATURES_EXT)},
    {"VK_EXT_shader_float8", offsetof(Features, float8), TYPE(SHADER_FLOAT8_FEATURES_EXT)},
    {"VK_KHR_shader_bfloat16", offsetof(Features, bfloat16), TYPE(SHADER_BFLOAT16_FEATURES_KHR)},
    {"VK_NV_cooperative_matrix2", offsetof(Features, matrix2),
     TYPE(COOPERATIVE_MATRIX_2_FEATURES_NV)},
};

static VkBool32 *find_flag(const Flag *flags, size_t count, void *owner, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(flags[i].name, name) == 0) return (VkBool32 *)((char *)owner + flags[i].offset);
    return NULL;
}

static int lists(const Json *names, const char *name) {
    for (size_t i = 0; i < names->count; i++) {
        if (names->items[i].kind != JSON_STRING) fail("a feature is not a string");
        if (strcmp(names->items[i].string, name) == 0) return 1;
    }
    return 0;
}

/* Clears the structs, and links those of Vulkan itself and of the named extensions. */
static void link_features(Features *all, const Json *names) {
    *all = (Features){
        .core = {.sType = TYPE(FEATURES_2), .pNext = &all->v11},
        .v11 = {.sType = TYPE(VULKAN_1_1_FEATURES), .pNext = &all->v12},
        .v12 = {.sType = TYPE(VULKAN_1_2_FEATURES), .pNext = &all->v13},
        .v13 = {.sType = TYPE(VULKAN_1_3_FEATURES)},
    };
    for (size_t i = 0; i < EXTENSION_COUNT; i++) {
        if (!lists(names, EXTENSIONS[i].name)) continue;
        VkBaseOutStructure head = {EXTENSIONS[i].type, all->v13.pNext};
        all->v13.pNext = memcpy((char *)all + EXTENSIONS[i].offset, &head, sizeof head);
    }
}

static int has_extension(VkPhysicalDevice device, const char *name) {
    uint32_t count = 0;
    int found = 0;
    vkEnumerateDeviceExtensionProperties(device, NULL, &count, NULL);
    VkExtensionProperties *all = allocate(count, sizeof *all);
    vkEnumerateDeviceExtensionProperties(device, NULL, &count, all);
    for (uint32_t i = 0; i < count; i++) found |= strcmp(all[i].extensionName, name) == 0;
    free(all);
    return found;
}

static const char *missing_feature(VkPhysicalDevice device, const Json *names,
                                   VkPhysicalDeviceVulkan12Properties *properties, Needs *needs) {
    needs->extension_count = 0;
    for (size_t i = 0; i < EXTENSION_COUNT; i++) {
        if (!lists(names, EXTENSIONS[i].name)) continue;
        if (!has_extension(device, EXTENSIONS[i].name)) return EXTENSIONS[i].name;
        needs->extensions[needs->extension_count++] = EXTENSIONS[i].name;
    }
    Features present;
    link_features(&present, names);
    vkGetPhysicalDeviceFeatures2(device, &present.core);
    link_features(&needs->features, names);
    needs->features.v12.bufferDeviceAddress = VK_TRUE;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i].string;
        VkBool32 *wanted = find_flag(FEATURES, COUNT(FEATURES), &needs->features, name);
        VkBool32 *has = wanted ? find_flag(FEATURES, COUNT(FEATURES), &present, name)
                               : find_flag(PROPERTIES, COUNT(PROPERTIES), properties, name);
        int is_met = has && *has;
        for (uint32_t e = 0; e < needs->extension_count; e++)
            is_met |= strcmp(needs->extensions[e], name) == 0;
        if (!is_met) return name;
        if (wanted) *wanted = VK_TRUE;
    }
    return NULL;
}

static VkComponentTypeKHR component(const char *element) {
    if (strcmp(element, "f16") == 0) return VK_COMPONENT_TYPE_FLOAT16_KHR;
    if (strcmp(element, "bf16") == 0) return VK_COMPONENT_TYPE_BFLOAT16_KHR;
    if (strcmp(element, "f32") == 0) return VK_COMPONENT_TYPE_FLOAT32_KHR;
    if (strcmp(element, "e4m3") == 0) return VK_COMPONENT_TYPE_FLOAT8_E4M3_EXT;
    fail("a matrix has the unknown type %s", element);
}

static int has_matrix(VkInstance instance, VkPhysicalDevice device, const Json *matrix) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkComponentTypeKHR operand = component(json_string(matrix, "operand"));
    VkComponentTypeKHR sum = component(json_string(matrix, "accumulator"));
    uint64_t shape[3];
    for (size_t i = 0; i < 3; i++)
        shape[i] = json_number_at(json_list(matrix, "shape"), i, UINT32_MAX);

    uint32_t count = 0;
    int found = 0;
    if (!list || list(device, &count, NULL) != VK_SUCCESS) return 0;
    VkCooperativeMatrixPropertiesKHR *all = allocate(count, sizeof *all);
    for (uint32_t i = 0; i < count; i++)
        all[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    list(device, &count, all);
    for (const VkCooperativeMatrixPropertiesKHR *it = all; it < all + count; it++)
        found |= it->MSize == shape[0] && it->NSize == shape[1] && it->KSize == shape[2] &&
                 it->AType == operand && it->BType == operand && it->CType == sum &&
                 it->ResultType == sum && it->scope == VK_SCOPE_SUBGROUP_KHR &&
                 !it->saturatingAccumulation;
    free(all);
    return found;
}

static const char *missing_room(const Json *kernel, const VkPhysicalDeviceLimits *limits,
                                const VkPhysicalDeviceVulkan13Properties *v13, const Needs *needs) {
    uint64_t lanes = json_number(kernel, "workgroup_lanes");
    if (lanes > limits->maxComputeWorkGroupInvocations ||
        lanes > limits->maxComputeWorkGroupSize[0])
        return "workgroups that large";
    if (json_number(kernel, "shared_bytes") > limits->maxComputeSharedMemorySize)
        return "that much shared memory";
    if (json_number(kernel, "argument_bytes") > limits->maxPushConstantsSize)
        return "that many push constants";
    if (!json_find(kernel, "subgroup_lanes")) return NULL;
    uint64_t size = json_number(kernel, "subgroup_lanes");
    int is_certain =
        needs->can_require_subgroup_size || v13->minSubgroupSize == v13->maxSubgroupSize;
    if (!is_certain || size < v13->minSubgroupSize || size > v13->maxSubgroupSize ||
        lanes > size * v13->maxComputeWorkgroupSubgroups)
        return "subgroups of that size";
    return NULL;
}

const char *find_needs(VkInstance instance, VkPhysicalDevice device, const Json *replay,
                       Needs *needs) {
    VkPhysicalDeviceVulkan13Properties v13 = {.sType = TYPE(VULKAN_1_3_PROPERTIES)};
    VkPhysicalDeviceVulkan12Properties v12 = {.sType = TYPE(VULKAN_1_2_PROPERTIES), .pNext = &v13};
    VkPhysicalDeviceProperties2 core = {.sType = TYPE(PROPERTIES_2), .pNext = &v12};
    vkGetPhysicalDeviceProperties(device, &core.properties);
    if (core.properties.apiVersion < VK_API_VERSION_1_3) return "Vulkan 1.3";
    vkGetPhysicalDeviceProperties2(device, &core);
    needs->can_require_subgroup_size =
        (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;

    const Json *matrices = json_list(replay, "matrices"), *kernels = json_list(replay, "kernels");
    const char *missing = missing_feature(device, json_list(replay, "features"), &v12, needs);
    for (size_t i = 0; !missing && i < matrices->count; i++)
        if (!has_matrix(instance, device, &matrices->items[i])) missing = "those matrix shapes";
    for (size_t i = 0; !missing && i < kernels->count; i++)
        missing = missing_room(&kernels->items[i], &core.properties.limits, &v13, needs);
    return missing;
}
