//! One row for each target. `docs/targets.md` gives the reason for each driver rule.

use super::gpu::{H100, MI300X, RTX_4090, RX_7900_XTX, RX_9070_XT};
use super::matrix::{MFMA, MFMA_K32, MMA_K8, MMA_K16, MMA_K32, WMMA_GFX11, WMMA_GFX12};
use super::{Family, Halves, Instruction, MatrixStep, StepLayouts, Target};
use crate::lane::Scalar::{self, B8, B16, F16, F32};

const KIB: u32 = 1024;

const fn cooperative(shape: [u32; 3], operand: Scalar, accumulator: Scalar) -> MatrixStep {
    MatrixStep { instruction: Instruction::Cooperative, shape, operand, accumulator, layouts: None }
}

const fn mma(k: u32, operand: Scalar, accumulator: Scalar) -> MatrixStep {
    let layouts = match k {
        8 => &MMA_K8,
        16 => &MMA_K16,
        _ => &MMA_K32,
    };
    let (instruction, layouts) = (Instruction::Mma, Some(layouts));
    MatrixStep { instruction, shape: [16, 8, k], operand, accumulator, layouts }
}

const fn amd(instruction: Instruction, operand: Scalar, of: &'static StepLayouts) -> MatrixStep {
    MatrixStep { instruction, shape: [16, 16, 16], operand, accumulator: F32, layouts: Some(of) }
}

const fn deep_mfma(operand: Scalar) -> MatrixStep {
    MatrixStep { shape: [16, 16, 32], ..amd(Instruction::Mfma, operand, &MFMA_K32) }
}

const PORTABLE: Target = Target {
    name: "spirv-portable",
    devices: "Vulkan 1.3 devices, with no extension and no matrix units",
    gpu: &RX_7900_XTX,
    family: Family::Spirv,
    subgroup_lanes: 32,
    most_subgroups: 4,
    matrix_steps: &[],
    // AMD's Windows driver gives no more, so no module asks for more.
    shared_bytes: 32 * KIB,
    static_shared_bytes: u32::MAX,
    // This and the push constants are the least in the Vulkan specification's "Required Limits".
    guaranteed_shared_bytes: 16 * KIB,
    explicit_shared_layout: false,
    argument_bytes: 128,
    shared_sizes_bytes: &[],
    tile_registers: 160,
    spill_registers: 1024,
    rolled: true,
    e4m3_conversion_width: None,
    saturation_mode: false,
    needs_pins: false,
    halves: Halves::Emulated,
    f16_arithmetic: false,
    narrows_roughly: false,
    mixed_fma: false,
    fused_f16_fma: false,
    fused_f32_fma: false,
    ieee_division: false,
    shared_row_loads: false,
    async_copies: false,
    requests_f16_subnormals: false,
    lanes_hold_columns: false,
    slow_global_matrices: false,
    folds_round_trips: false,
    speculates_loads: true,
    subgroup_barriers_are_fences: false,
};

const VULKAN_MATRICES: Target = Target {
    most_subgroups: 8,
    guaranteed_shared_bytes: 32 * KIB,
    spill_registers: 200,
    explicit_shared_layout: true,
    // AMD's Windows compiler crashes on arrays of matrices that are indexed at run time.
    rolled: false,
    halves: Halves::Packed,
    f16_arithmetic: true,
    requests_f16_subnormals: true,
    speculates_loads: false,
    ..PORTABLE
};

const INTEL: Target = Target {
    most_subgroups: 16,
    shared_sizes_bytes: &[KIB, 2 * KIB, 4 * KIB, 8 * KIB, 16 * KIB, 24 * KIB, 32 * KIB],
    tile_registers: 96,
    folds_round_trips: true,
    ..VULKAN_MATRICES
};

const RDNA3: Target = Target {
    name: "gfx1100",
    devices: "Radeon RX 7900",
    gpu: &RX_7900_XTX,
    family: Family::Amdgcn,
    subgroup_lanes: 32,
    most_subgroups: 8,
    matrix_steps: &[
        amd(Instruction::Wmma, F16, &WMMA_GFX11),
        amd(Instruction::Wmma, B16, &WMMA_GFX11),
    ],
    shared_bytes: 64 * KIB,
    static_shared_bytes: u32::MAX,
    guaranteed_shared_bytes: 64 * KIB,
    explicit_shared_layout: true,
    argument_bytes: 4 * KIB,
    shared_sizes_bytes: &[],
    // Both halves of a wave hold each operand.
    tile_registers: 128,
    spill_registers: 200,
    rolled: false,
    e4m3_conversion_width: None,
    saturation_mode: false,
    needs_pins: true,
    halves: Halves::Packed,
    f16_arithmetic: true,
    narrows_roughly: true,
    mixed_fma: true,
    fused_f16_fma: true,
    fused_f32_fma: true,
    ieee_division: true,
    shared_row_loads: false,
    async_copies: false,
    requests_f16_subnormals: false,
    lanes_hold_columns: false,
    slow_global_matrices: false,
    folds_round_trips: false,
    speculates_loads: false,
    subgroup_barriers_are_fences: false,
};

const RDNA4: Target = Target {
    tile_registers: 160,
    gpu: &RX_9070_XT,
    matrix_steps: &[
        amd(Instruction::Wmma, B8, &WMMA_GFX12),
        amd(Instruction::Wmma, F16, &WMMA_GFX12),
        amd(Instruction::Wmma, B16, &WMMA_GFX12),
    ],
    e4m3_conversion_width: Some(4),
    saturation_mode: true,
    ..RDNA3
};

const CDNA: Target = Target {
    tile_registers: 160,
    gpu: &MI300X,
    subgroup_lanes: 64,
    most_subgroups: 4,
    matrix_steps: &[amd(Instruction::Mfma, F16, &MFMA), amd(Instruction::Mfma, B16, &MFMA)],
    ..RDNA3
};

const AMPERE: Target = Target {
    name: "sm_80",
    devices: "NVIDIA Ampere",
    gpu: &RTX_4090,
    family: Family::Ptx,
    matrix_steps: &[mma(16, F16, F16), mma(16, F16, F32), mma(16, B16, F32)],
    // PTX also runs on later devices, and sm_86, sm_89 and sm_120 allow no more, though sm_80 and
    // sm_90 do (CUDA C++ Programming Guide, "Technical Specifications per Compute Capability").
    shared_bytes: 99 * KIB,
    static_shared_bytes: 48 * KIB,
    guaranteed_shared_bytes: 99 * KIB,
    tile_registers: 176,
    needs_pins: false,
    halves: Halves::Paired,
    narrows_roughly: false,
    mixed_fma: false,
    shared_row_loads: true,
    async_copies: true,
    ..RDNA3
};

const ADA: Target = Target {
    name: "sm_89",
    devices: "NVIDIA Ada",
    matrix_steps: &[
        mma(32, B8, F16),
        mma(32, B8, F32),
        mma(16, F16, F16),
        mma(16, F16, F32),
        mma(16, B16, F32),
    ],
    e4m3_conversion_width: Some(2),
    ..AMPERE
};

pub(super) static TARGETS: &[Target] = &[
    PORTABLE,
    Target {
        name: "spirv-lavapipe",
        devices: "Mesa's software Vulkan driver",
        subgroup_lanes: 8,
        matrix_steps: &[cooperative([8, 8, 8], F16, F32)],
        rolled: true,
        spill_registers: PORTABLE.spill_registers,
        halves: Halves::Emulated,
        ieee_division: true,
        requests_f16_subnormals: false,
        speculates_loads: true,
        subgroup_barriers_are_fences: true,
        ..VULKAN_MATRICES
    },
    Target {
        name: "spirv-xe-hpg",
        devices: "Intel Arc A-series",
        subgroup_lanes: 8,
        matrix_steps: &[cooperative([8, 8, 16], F16, F32)],
        ..INTEL
    },
    Target {
        name: "spirv-xe2",
        devices: "Intel Arc B-series and Lunar Lake",
        subgroup_lanes: 16,
        matrix_steps: &[cooperative([8, 16, 16], F16, F32)],
        ..INTEL
    },
    Target {
        name: "spirv-rdna3",
        devices: "AMD RDNA3",
        // Both halves of a subgroup hold each operand, which the estimate cannot see.
        tile_registers: 128,
        lanes_hold_columns: true,
        narrows_roughly: true,
        matrix_steps: &[cooperative([16, 16, 16], F16, F32)],
        ..VULKAN_MATRICES
    },
    Target {
        name: "spirv-rdna4",
        devices: "AMD RDNA4, with FP8",
        gpu: &RX_9070_XT,
        lanes_hold_columns: true,
        narrows_roughly: true,
        slow_global_matrices: true,
        matrix_steps: &[cooperative([16, 16, 16], B8, F32), cooperative([16, 16, 16], F16, F32)],
        e4m3_conversion_width: Some(4),
        ..VULKAN_MATRICES
    },
    Target {
        name: "spirv-nvidia",
        devices: "NVIDIA Turing and later",
        gpu: &RTX_4090,
        matrix_steps: &[cooperative([16, 16, 16], F16, F16), cooperative([16, 16, 16], F16, F32)],
        halves: Halves::Paired,
        requests_f16_subnormals: false,
        ..VULKAN_MATRICES
    },
    Target {
        name: "spirv-nvidia-fp8",
        devices: "NVIDIA Ada and later, with FP8",
        gpu: &RTX_4090,
        matrix_steps: &[
            cooperative([16, 16, 32], B8, F16),
            cooperative([16, 16, 32], B8, F32),
            cooperative([16, 16, 16], F16, F16),
            cooperative([16, 16, 16], F16, F32),
        ],
        e4m3_conversion_width: Some(4),
        halves: Halves::Paired,
        requests_f16_subnormals: false,
        ..VULKAN_MATRICES
    },
    RDNA3,
    Target { name: "gfx1101", devices: "Radeon RX 7700 and 7800", ..RDNA3 },
    Target { name: "gfx1102", devices: "Radeon RX 7600", ..RDNA3 },
    Target { name: "gfx11-generic", devices: "any RDNA3 or RDNA3.5", ..RDNA3 },
    Target { name: "gfx1200", devices: "Radeon RX 9060", ..RDNA4 },
    Target { name: "gfx1201", devices: "Radeon RX 9070", ..RDNA4 },
    Target { name: "gfx90a", devices: "Instinct MI200", ..CDNA },
    Target { name: "gfx942", devices: "Instinct MI300, whose FP8 is another format", ..CDNA },
    Target {
        name: "gfx950",
        devices: "Instinct MI350",
        matrix_steps: &[
            deep_mfma(B8),
            deep_mfma(F16),
            amd(Instruction::Mfma, F16, &MFMA),
            amd(Instruction::Mfma, B16, &MFMA),
        ],
        e4m3_conversion_width: Some(4),
        ..CDNA
    },
    Target {
        name: "gfx9-generic",
        devices: "AMD Vega, without matrix units",
        subgroup_lanes: 64,
        most_subgroups: 4,
        matrix_steps: &[],
        tile_registers: PORTABLE.tile_registers,
        rolled: true,
        spill_registers: PORTABLE.spill_registers,
        ..RDNA3
    },
    Target {
        name: "gfx10-3-generic",
        devices: "AMD RDNA2, without matrix units",
        matrix_steps: &[],
        tile_registers: PORTABLE.tile_registers,
        rolled: true,
        spill_registers: PORTABLE.spill_registers,
        ..RDNA3
    },
    Target {
        name: "sm_75",
        devices: "NVIDIA Turing",
        matrix_steps: &[mma(8, F16, F32)],
        shared_bytes: 64 * KIB,
        guaranteed_shared_bytes: 64 * KIB,
        async_copies: false,
        ..AMPERE
    },
    AMPERE,
    ADA,
    Target {
        name: "sm_90",
        devices: "NVIDIA Hopper, which only emulates the FP8 form of mma.sync",
        gpu: &H100,
        matrix_steps: AMPERE.matrix_steps,
        ..ADA
    },
    Target { name: "sm_120", devices: "NVIDIA Blackwell (GeForce and RTX PRO)", ..ADA },
];
