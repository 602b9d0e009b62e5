//! What a SPIR-V target needs of a Vulkan device, in Vulkan's spelling.

use super::{MatrixStep, Target};
use crate::Element;

/// What every SPIR-V target needs. None of it is an extension.
const BASE: &[&str] = &[
    "VK_VERSION_1_3",
    "bufferDeviceAddress",
    "vulkanMemoryModel",
    "shaderInt8",
    "shaderInt16",
    "shaderInt64",
    "storageBuffer8BitAccess",
    "storageBuffer16BitAccess",
    "shaderRoundingModeRTEFloat32",
    "shaderSignedZeroInfNanPreserveFloat32",
];

const F16_ARITHMETIC: &[&str] =
    &["shaderFloat16", "shaderRoundingModeRTEFloat16", "shaderSignedZeroInfNanPreserveFloat16"];

const EXPLICIT_LAYOUT: &[&str] = &[
    "VK_KHR_workgroup_memory_explicit_layout",
    "workgroupMemoryExplicitLayout",
    "workgroupMemoryExplicitLayout8BitAccess",
    "workgroupMemoryExplicitLayout16BitAccess",
];

const MATRICES: &[&str] = &[
    "VK_KHR_cooperative_matrix",
    "cooperativeMatrix",
    "subgroupSizeControl",
    "computeFullSubgroups",
];

const FP8: &[&str] = &["VK_EXT_shader_float8", "shaderFloat8", "shaderFloat8CooperativeMatrix"];

const MATRIX_MAPS: &[&str] = &[
    "VK_NV_cooperative_matrix2",
    "cooperativeMatrixConversions",
    "cooperativeMatrixPerElementOperations",
];

impl Target {
    /// The matrix steps that a device must list to fit it. Those of bf16 and of integers are not among them: only a
    /// binary that uses them needs them.
    pub fn required_steps(&self) -> impl Iterator<Item = &'static MatrixStep> + use<> {
        self.matrix_steps.iter().filter(|step| matches!(step.operand, Element::E4M3 | Element::F16))
    }

    /// The version, extensions, features and properties that any module of a SPIR-V target may
    /// declare. A kernel that adds floats atomically, or multiplies bf16 matrices, needs that as
    /// well, and its binary says so.
    pub fn vulkan_features(&self) -> impl Iterator<Item = &'static str> + use<> {
        let groups = [
            (true, BASE),
            (self.f16_arithmetic, F16_ARITHMETIC),
            (self.requests_f16_subnormals, &["shaderDenormPreserveFloat16"]),
            (self.explicit_shared_layout, EXPLICIT_LAYOUT),
            (!self.matrix_steps.is_empty(), MATRICES),
            (self.matrix_steps.iter().any(|step| step.operand == Element::E4M3), FP8),
            (self.maps_matrices, MATRIX_MAPS),
        ];
        groups.into_iter().filter(|group| group.0).flat_map(|group| group.1).copied()
    }
}
