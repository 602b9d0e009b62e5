//! Builds shaders whose push constants are the addresses of an input and an output buffer.

use std::process::Command;

use tilekiln_emulator::spirv::{self, Device, MatrixConfiguration, Number};
use tilekiln_emulator::{Counts, Kernel, Launch, Memory, Result};

pub const SUBGROUP_SIZES: [u32; 4] = [8, 16, 32, 64];

const GLSL_START: &str = "
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shared_memory_block : require
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_float_e4m3 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_NV_cooperative_matrix2 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
#pragma use_vulkan_memory_model
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { uvec4 at[]; };
layout(push_constant) uniform Arguments { uint64_t source; uint64_t target; };
#define x Words(source).at
#define y Words(target).at
#define fx Floats(source).at
#define fy Floats(target).at
#define id gl_GlobalInvocationID[0]
#define local gl_LocalInvocationIndex
#define lane gl_SubgroupInvocationID
";

/// One lane runs BODY, with `%a`, `%b` and `%c` loaded from the input, and stores `%result`.
const ASSEMBLY: &str = r#"
OpCapability Shader
OpCapability Int8
OpCapability Int16
OpCapability Int64
OpCapability Float16
OpCapability Float8EXT
OpCapability FMAKHR
OpCapability PhysicalStorageBufferAddresses
OpExtension "SPV_EXT_float8"
OpExtension "SPV_KHR_fma"
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel PhysicalStorageBuffer64 GLSL450
OpEntryPoint GLCompute %main "main" %arguments
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %Arguments Block
OpMemberDecorate %Arguments 0 Offset 0
OpDecorate %pointer ArrayStride 4
DECORATIONS
%void = OpTypeVoid
%function = OpTypeFunction %void
%bool = OpTypeBool
%u8 = OpTypeInt 8 0
%u16 = OpTypeInt 16 0
%u32 = OpTypeInt 32 0
%u64 = OpTypeInt 64 0
%e4m3 = OpTypeFloat 8 Float8E4M3EXT
%f16 = OpTypeFloat 16
%f32 = OpTypeFloat 32
%u32x2 = OpTypeVector %u32 2
%u64x2 = OpTypeVector %u64 2
%Arguments = OpTypeStruct %u64x2
%push = OpTypePointer PushConstant %Arguments
%pointer = OpTypePointer PhysicalStorageBuffer %u32
%arguments = OpVariable %push PushConstant
%zero = OpConstant %u32 0
%one = OpConstant %u32 1
%two = OpConstant %u32 2
%three_e4m3 = OpConstant %e4m3 3.0
%main = OpFunction %void None %function
%start = OpLabel
%block = OpLoad %Arguments %arguments
%source = OpCompositeExtract %u64 %block 0 0
%target = OpCompositeExtract %u64 %block 0 1
%at_a = OpConvertUToPtr %pointer %source
%at_b = OpPtrAccessChain %pointer %at_a %one
%at_c = OpPtrAccessChain %pointer %at_a %two
%a = OpLoad %u32 %at_a Aligned 4
%b = OpLoad %u32 %at_b Aligned 4
%c = OpLoad %u32 %at_c Aligned 4
%fa = OpBitcast %f32 %a
%fb = OpBitcast %f32 %b
%fc = OpBitcast %f32 %c
BODY
%at_result = OpConvertUToPtr %pointer %target
OpStore %at_result %result Aligned 4
OpReturn
OpFunctionEnd
"#;

/// Runs a tool on the file `input`, and returns the valid module that it makes.
fn build(tool: &str, options: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.comp"), input).unwrap();
    let steps = [(tool, format!("{options} in.comp -o out")), ("spirv-val", "out".into())];
    for (tool, arguments) in steps {
        let mut command = Command::new(tool);
        let output = command.args(arguments.split_whitespace()).current_dir(&folder).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"));
        let log = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&log));
    }
    std::fs::read(folder.path().join("out")).unwrap()
}

/// Compiles a shader. `size` is the x size, and may go on with the other layout qualifiers.
pub fn glsl(size: impl std::fmt::Display, declarations: &str, body: &str) -> Vec<u8> {
    let layout = format!("layout(local_size_x = {size}) in;");
    let text = format!("#version 460{GLSL_START}{layout}\n{declarations}\nvoid main() {{{body}}}");
    build("glslangValidator", "--target-env vulkan1.3", text.as_bytes())
}

/// The same shader with phis in place of its variables.
pub fn with_phis(module: &[u8]) -> Vec<u8> {
    build("spirv-opt", "--ssa-rewrite --eliminate-dead-code-aggressive", module)
}

/// Assembles a shader. A semicolon ends an instruction.
pub fn assembly(decorations: &str, body: &str) -> Vec<u8> {
    let text = ASSEMBLY.replace("DECORATIONS", decorations).replace("BODY", body);
    build("spirv-as", "--target-env spv1.6", text.replace(';', "\n").as_bytes())
}

pub fn device(subgroup_size: u32, seed: u64) -> Device {
    let (operand, accumulator) = (Number::F16, Number::F32);
    let matrices = vec![MatrixConfiguration { m: 16, n: 16, k: 16, operand, accumulator }];
    let (sums, layouts) = Default::default();
    Device { subgroup_size, matrices, shared_limit_bytes: 4096, seed, sums, layouts }
}

/// Runs `workgroups` along x, with an output of `words` zeros.
pub fn launch(
    module: &[u8],
    device: &Device,
    workgroups: u32,
    input: &[u32],
    words: usize,
) -> Result<(Vec<u32>, Counts)> {
    let program = spirv::load(module, "main", device)?;
    let mut memory = Memory::default();
    let source =
        memory.allocate(input.iter().flat_map(|word| word.to_le_bytes()).collect()).unwrap();
    let target = memory.allocate(vec![0; 4 * words]).unwrap();
    let launch = Launch {
        grid: [workgroups, 1, 1],
        workgroup: program.workgroup_size(),
        arguments: &[source.to_le_bytes(), target.to_le_bytes()].concat(),
        dynamic_shared_bytes: 0,
    };
    let counts = program.run(&launch, &mut memory)?;
    let output = memory.free(target)?;
    Ok((output.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), counts))
}

/// The output of one workgroup, with subgroups of 32.
pub fn run(module: &[u8], input: &[u32], words: usize) -> Vec<u32> {
    launch(module, &device(32, 0), 1, input, words).unwrap().0
}

/// Words without a pattern.
pub fn noise(count: usize) -> Vec<u32> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let states = std::iter::successors(Some(0x1234_5678_9abc_def1), next);
    states.take(count).map(|state| (state >> 32) as u32).collect()
}
