//! Which targets fit the devices that real drivers describe.

use super::{numbers, program, refused};
use tilekiln_runtime::Element::{self, E4M3, F16, F32};
use tilekiln_runtime::ErrorKind::Unsupported;
use tilekiln_runtime::{Api, Description, MatrixConfiguration, Numerics};

fn vulkan(vendor_id: u32, lanes: &[u32], matrices: &[([u32; 3], Element, Element)]) -> Description {
    let mut device = Description::new(Api::Vulkan, "a GPU");
    (device.vendor_id, device.subgroup_lanes) = (vendor_id, lanes.into());
    device.matrices = matrices.iter().map(|m| MatrixConfiguration::new(m.0, m.1, m.2)).collect();
    (device.shared_bytes, device.workgroup_lanes) = (32 << 10, 1024);
    let target = tilekiln_ir::Target::named("spirv-rdna4").unwrap();
    device.features = target.vulkan_features().map(String::from).collect();
    device
}

#[test]
fn each_maker_gets_its_own_fastest_target() {
    let square = [([16; 3], F16, F16), ([16; 3], F16, F32)];
    assert_eq!(vulkan(0x1002, &[32, 64], &square).targets(), ["spirv-rdna3", "spirv-portable"]);
    assert_eq!(vulkan(0x10de, &[32], &square).targets(), ["spirv-nvidia", "spirv-portable"]);
    let rdna4 = vulkan(0x1002, &[32, 64], &[square[1], ([16; 3], E4M3, F32)]);
    assert_eq!(rdna4.targets(), ["spirv-rdna4", "spirv-rdna3", "spirv-portable"]);
    let xe2 = vulkan(0x8086, &[16, 32], &[([8, 16, 16], F16, F32)]);
    assert_eq!(xe2.targets(), ["spirv-xe2", "spirv-portable"]);
    assert_eq!(vulkan(0x5143, &[64, 128], &[]).targets(), ["spirv-portable"]);
}

#[test]
fn a_misfit_says_what_is_missing() {
    let mut device = vulkan(0x1002, &[64], &[([16; 3], F16, F32)]);
    refused(device.fits("spirv-rdna3"), Unsupported, "subgroups of [64] lanes, not 32");
    refused(device.fits("spirv-xe2"), Unsupported, "no 8x16x16 f16->f32 matrix step");
    refused(device.fits("gfx1100"), Unsupported, "only the spirv-* targets");

    let mut entry = program(&numbers()).binary("spirv-portable", Numerics::Fast).unwrap().entry;
    device.features.extend(entry.features.clone());
    device.fits_binary(&entry).unwrap();
    let mut with_atomics = entry.clone();
    with_atomics.features.push("shaderBufferFloat32AtomicAdd".into());
    refused(device.fits_binary(&with_atomics), Unsupported, "lacks shaderBufferFloat32AtomicAdd");

    let mut with_bf16 = entry.clone();
    with_bf16.matrices.push(MatrixConfiguration::new([16; 3], Element::BF16, F32));
    refused(device.fits_binary(&with_bf16), Unsupported, "no 16x16x16 bf16->f32 matrix step");

    (device.shared_bytes, entry.abi.shared_bytes) = (16 << 10, 20 << 10);
    refused(device.fits_binary(&entry), Unsupported, "16384 bytes of shared memory, not 20480");
    device.shared_bytes = 8 << 10;
    refused(device.fits("spirv-portable"), Unsupported, "8192 bytes of shared memory, not 16384");
    device.features.remove("VK_VERSION_1_3");
    refused(device.fits("spirv-portable"), Unsupported, "it lacks VK_VERSION_1_3");
}

#[test]
fn the_portable_target_needs_just_what_the_manual_lists() {
    let manual = include_str!("../../../docs/targets.md");
    let row = manual.lines().find(|line| line.starts_with("| Every SPIR-V target |")).unwrap();
    let listed = row.split('`').skip(1).step_by(2);
    let mut device = Description::new(Api::Vulkan, "the least GPU");
    device.features = listed.chain(["VK_VERSION_1_3"]).map(String::from).collect();
    (device.shared_bytes, device.workgroup_lanes, device.argument_bytes) = (16 << 10, 128, 128);
    assert_eq!(device.targets(), ["spirv-portable"]);
    assert!(device.features.contains("shaderInt64") && !device.features.contains("shaderFloat16"));
    for feature in &device.features {
        let mut lesser = device.clone();
        lesser.features.remove(feature);
        refused(lesser.fits("spirv-portable"), Unsupported, &format!("it lacks {feature}"));
    }
    for feature in tilekiln_ir::Target::all().iter().flat_map(|target| target.vulkan_features()) {
        assert!(
            feature == "VK_VERSION_1_3" || manual.contains(&format!("`{feature}`")),
            "{feature}"
        );
    }
}
