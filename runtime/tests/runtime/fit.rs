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
    let features = "VK_VERSION_1_3 bufferDeviceAddress shaderFloat16 shaderInt16 shaderInt8 \
        storageBuffer16BitAccess storageBuffer8BitAccess vulkanMemoryModel shaderDenormPreserveFloat16";
    device.features = features.split_whitespace().map(String::from).collect();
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
    entry.features.push("shaderFloat8".into());
    refused(device.fits_binary(&entry), Unsupported, "it lacks shaderFloat8");

    device.shared_bytes = 16 << 10;
    refused(device.fits("spirv-portable"), Unsupported, "16384 bytes of shared memory, not 32768");
    device.features.remove("VK_VERSION_1_3");
    refused(device.fits("spirv-portable"), Unsupported, "it lacks VK_VERSION_1_3");
}
