//! What a module can ask of a device, in SPIR-V's words and in Vulkan's (Vulkan specification,
//! "Vulkan Environment for SPIR-V", "Capabilities").

use rspirv::spirv::Capability;

/// Something optional that a module uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    MemoryModel,
    DeviceAddresses,
    Int8,
    Int16,
    Int64,
    Float16,
    Float8,
    Bfloat16,
    Global8,
    Global16,
    Shared,
    Shared8,
    Shared16,
    FloatAtomics,
    Subgroups,
    Shuffles,
    Matrices,
    Float8Matrices,
    Bfloat16Matrices,
    MatrixConversions,
    MatrixMaps,
    SpecialValues16,
    SpecialValues32,
    NearestEven16,
    NearestEven32,
    Subnormals16,
}

impl Need {
    /// Its capability, its SPIR-V extension, and its Vulkan extensions and features.
    pub fn spelling(self) -> (Capability, Option<&'static str>, &'static [&'static str]) {
        use Capability as C;
        match self {
            Need::MemoryModel => (C::VulkanMemoryModel, None, &["vulkanMemoryModel"]),
            Need::DeviceAddresses => {
                (C::PhysicalStorageBufferAddresses, None, &["bufferDeviceAddress"])
            }
            Need::Int8 => (C::Int8, None, &["shaderInt8"]),
            Need::Int16 => (C::Int16, None, &["shaderInt16"]),
            Need::Int64 => (C::Int64, None, &["shaderInt64"]),
            Need::Float16 => (C::Float16, None, &["shaderFloat16"]),
            Need::Float8 => {
                (C::Float8EXT, Some("SPV_EXT_float8"), &["VK_EXT_shader_float8", "shaderFloat8"])
            }
            Need::Bfloat16 => (
                C::BFloat16TypeKHR,
                Some("SPV_KHR_bfloat16"),
                &["VK_KHR_shader_bfloat16", "shaderBFloat16Type"],
            ),
            Need::Global8 => (C::StorageBuffer8BitAccess, None, &["storageBuffer8BitAccess"]),
            Need::Global16 => (C::StorageBuffer16BitAccess, None, &["storageBuffer16BitAccess"]),
            Need::Shared => (
                C::WorkgroupMemoryExplicitLayoutKHR,
                Some("SPV_KHR_workgroup_memory_explicit_layout"),
                &["VK_KHR_workgroup_memory_explicit_layout", "workgroupMemoryExplicitLayout"],
            ),
            Need::Shared8 => (
                C::WorkgroupMemoryExplicitLayout8BitAccessKHR,
                None,
                &["workgroupMemoryExplicitLayout8BitAccess"],
            ),
            Need::Shared16 => (
                C::WorkgroupMemoryExplicitLayout16BitAccessKHR,
                None,
                &["workgroupMemoryExplicitLayout16BitAccess"],
            ),
            Need::FloatAtomics => (
                C::AtomicFloat32AddEXT,
                Some("SPV_EXT_shader_atomic_float_add"),
                &["VK_EXT_shader_atomic_float", "shaderBufferFloat32AtomicAdd"],
            ),
            Need::Subgroups => {
                (C::GroupNonUniform, None, &["subgroupSizeControl", "computeFullSubgroups"])
            }
            // Every device with cooperative matrices has them, and no struct has a member for them.
            Need::Shuffles => (C::GroupNonUniformShuffle, None, &[]),
            Need::Matrices => (
                C::CooperativeMatrixKHR,
                Some("SPV_KHR_cooperative_matrix"),
                &["VK_KHR_cooperative_matrix", "cooperativeMatrix"],
            ),
            Need::Float8Matrices => {
                (C::Float8CooperativeMatrixEXT, None, &["shaderFloat8CooperativeMatrix"])
            }
            Need::Bfloat16Matrices => {
                (C::BFloat16CooperativeMatrixKHR, None, &["shaderBFloat16CooperativeMatrix"])
            }
            Need::MatrixConversions => (
                C::CooperativeMatrixConversionsNV,
                Some("SPV_NV_cooperative_matrix2"),
                &["VK_NV_cooperative_matrix2", "cooperativeMatrixConversions"],
            ),
            Need::MatrixMaps => (
                C::CooperativeMatrixPerElementOperationsNV,
                Some("SPV_NV_cooperative_matrix2"),
                &["VK_NV_cooperative_matrix2", "cooperativeMatrixPerElementOperations"],
            ),
            Need::SpecialValues16 => {
                (C::SignedZeroInfNanPreserve, None, &["shaderSignedZeroInfNanPreserveFloat16"])
            }
            Need::SpecialValues32 => {
                (C::SignedZeroInfNanPreserve, None, &["shaderSignedZeroInfNanPreserveFloat32"])
            }
            Need::NearestEven16 => (C::RoundingModeRTE, None, &["shaderRoundingModeRTEFloat16"]),
            Need::NearestEven32 => (C::RoundingModeRTE, None, &["shaderRoundingModeRTEFloat32"]),
            Need::Subnormals16 => (C::DenormPreserve, None, &["shaderDenormPreserveFloat16"]),
        }
    }
}
