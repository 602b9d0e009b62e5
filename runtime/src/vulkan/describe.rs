//! Asks a physical device what it is and what it can do.

use super::failed;
use super::features::{COOPERATIVE_MATRIX, EXTENSIONS, VulkanFeatures};
use super::instance::Instance;
use crate::{Api, Description, Element, MatrixConfiguration, Result};
use ash::vk;
use std::ffi::{CStr, FromBytesUntilNulError};

// `VK_COMPONENT_TYPE_BFLOAT16_KHR` and `VK_COMPONENT_TYPE_FLOAT8_E4M3_EXT` are newer than ash.
const BFLOAT16: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);
const FLOAT8_E4M3: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_491_002);

/// A device older than Vulkan 1.3 gets no features, so no target fits it. With `enabled`, it is
/// described as having no other extensions and features.
pub(super) fn describe(
    instance: &Instance,
    device: vk::PhysicalDevice,
    enabled: Option<&VulkanFeatures>,
) -> Result<(Description, VulkanFeatures)> {
    // SAFETY: the device is one of this instance's.
    let core = unsafe { instance.handle.get_physical_device_properties(device) };
    let limits = &core.limits;
    let mut description = Description {
        vendor_id: core.vendor_id,
        software: core.device_type == vk::PhysicalDeviceType::CPU,
        discrete: core.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
        shared_bytes: limits.max_compute_shared_memory_size,
        workgroup_lanes: limits
            .max_compute_work_group_invocations
            .min(limits.max_compute_work_group_size[0]),
        grid: limits.max_compute_work_group_count,
        argument_bytes: limits.max_push_constants_size,
        ..Description::new(Api::Vulkan, text(core.device_name_as_c_str()))
    };
    if core.api_version < vk::API_VERSION_1_3 {
        return Ok((description, VulkanFeatures::default()));
    }
    let mut extensions = extensions(instance, device)?;
    extensions.retain(|name| enabled.is_none_or(|enabled| enabled.extensions.contains(name)));
    let mut features = VulkanFeatures::query(&instance.handle, device, extensions);
    features.features.retain(|name| enabled.is_none_or(|enabled| enabled.features.contains(name)));
    let extensions = features.extensions.iter().map(|name| text(Ok(name)));
    let names = features.features.iter().chain(&["VK_VERSION_1_3"]).map(|&name| name.to_owned());
    description.features = extensions.chain(names).collect();
    add_properties(instance, device, &mut description);
    if features.extensions.contains(&COOPERATIVE_MATRIX)
        && features.features.contains("cooperativeMatrix")
    {
        description.matrices = matrices(instance, device)?;
    }
    Ok((description, features))
}

pub(super) fn text(name: Result<&CStr, FromBytesUntilNulError>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn extensions(instance: &Instance, device: vk::PhysicalDevice) -> Result<Vec<&'static CStr>> {
    // SAFETY: the device is one of this instance's.
    let listed = unsafe { instance.handle.enumerate_device_extension_properties(device) };
    let listed = listed.map_err(failed("vkEnumerateDeviceExtensionProperties"))?;
    let has = |name: &&CStr| listed.iter().any(|e| e.extension_name_as_c_str() == Ok(name));
    Ok(EXTENSIONS.into_iter().filter(has).collect())
}

fn add_properties(instance: &Instance, device: vk::PhysicalDevice, description: &mut Description) {
    let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
    let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
    let mut v13 = vk::PhysicalDeviceVulkan13Properties::default();
    let chain = vk::PhysicalDeviceProperties2::default();
    let mut chain = chain.push_next(&mut v11).push_next(&mut v12).push_next(&mut v13);
    // SAFETY: a Vulkan 1.3 device knows these structs.
    unsafe { instance.handle.get_physical_device_properties2(device, &mut chain) };

    description.driver =
        format!("{} {}", text(v12.driver_name_as_c_str()), text(v12.driver_info_as_c_str()));
    description.allocation_bytes = v11.max_memory_allocation_size.min(v13.max_buffer_size);
    description.workgroup_subgroups = v13.max_compute_workgroup_subgroups;
    // A size that cannot be asked for is no use, unless it is the only one.
    let sizes = v13.min_subgroup_size..=v13.max_subgroup_size;
    if can_require_subgroup_size(&v13) || sizes.start() == sizes.end() {
        description.subgroup_lanes = (0..8).map(|i| 1 << i).filter(|n| sizes.contains(n)).collect();
    }
    let controls = [
        ("shaderDenormPreserveFloat16", v12.shader_denorm_preserve_float16),
        ("shaderDenormPreserveFloat32", v12.shader_denorm_preserve_float32),
        ("shaderRoundingModeRTEFloat16", v12.shader_rounding_mode_rte_float16),
        ("shaderRoundingModeRTEFloat32", v12.shader_rounding_mode_rte_float32),
        ("shaderSignedZeroInfNanPreserveFloat16", v12.shader_signed_zero_inf_nan_preserve_float16),
        ("shaderSignedZeroInfNanPreserveFloat32", v12.shader_signed_zero_inf_nan_preserve_float32),
    ];
    let set = controls.into_iter().filter(|&(_, flag)| flag == vk::TRUE);
    description.features.extend(set.map(|(name, _)| name.to_owned()));
}

pub(super) fn can_require_subgroup_size(properties: &vk::PhysicalDeviceVulkan13Properties) -> bool {
    properties.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
}

fn matrices(instance: &Instance, device: vk::PhysicalDevice) -> Result<Vec<MatrixConfiguration>> {
    let extension = ash::khr::cooperative_matrix::Instance::new(&instance.entry, &instance.handle);
    // SAFETY: the device has the extension.
    let listed = unsafe { extension.get_physical_device_cooperative_matrix_properties(device) };
    let listed = listed.map_err(failed("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"))?;
    let element = |component| match component {
        vk::ComponentTypeKHR::FLOAT16 => Some(Element::F16),
        vk::ComponentTypeKHR::FLOAT32 => Some(Element::F32),
        vk::ComponentTypeKHR::SINT8 => Some(Element::I8),
        vk::ComponentTypeKHR::UINT8 => Some(Element::U8),
        vk::ComponentTypeKHR::SINT32 => Some(Element::I32),
        vk::ComponentTypeKHR::UINT32 => Some(Element::U32),
        BFLOAT16 => Some(Element::BF16),
        FLOAT8_E4M3 => Some(Element::E4M3),
        _ => None,
    };
    let usable = listed.iter().filter(|p| {
        let uniform = p.a_type == p.b_type && p.c_type == p.result_type;
        uniform && p.scope == vk::ScopeKHR::SUBGROUP && p.saturating_accumulation == vk::FALSE
    });
    let configurations = usable.filter_map(|p| {
        let shape = [p.m_size, p.n_size, p.k_size];
        Some(MatrixConfiguration::new(shape, element(p.a_type)?, element(p.c_type)?))
    });
    Ok(configurations.collect())
}
