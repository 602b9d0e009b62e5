//! Instructions with known results, run from assembly text.

mod alu;
mod machine;
mod waves;

use super::Program;
use super::code_object::{CodeObject, Descriptor, Metadata};
use super::llvm::Listed;
use super::processor::Family::{self, *};
use super::wave::POISON;
use crate::{Counts, Kernel, Launch, Memory, Result};

/// Runs instructions that are parted by `;`, and returns each lane's v1.
///
/// v0 starts as the lane's index in its workgroup, and s2 as the workgroup's. s[100:101] points to
/// 4096 zero bytes. There are 1024 bytes of shared memory and 64 of scratch.
fn launch(family: Family, groups: u32, lanes: u32, text: &str) -> Result<(Vec<u32>, Counts)> {
    let group = if family == Rdna4 { "ttmp9" } else { "s2" };
    let text = format!(
        "s_load_b128 s[100:103], s[0:1], 0; s_mul_i32 s2, {group}, 1; s_mul_i32 s99, s2, {lanes};
         v_add_lshl_u32 v100, v0, s99, 2; s_mov_b64 s[98:99], exec; {text};
         s_mov_b64 exec, s[98:99]; global_store_b32 v100, v1, s[102:103]; s_endpgm"
    );
    let lines = text.split(';').enumerate();
    let listing = lines.map(|(at, text)| Listed { offset: 4 * at, text: text.trim().into() });
    let descriptor = Descriptor {
        shared_bytes: 1024,
        scratch_bytes: 64,
        resources1: 0xf0 << 12,
        resources2: 1 << 7 | 2 << 1,
        properties: 1 << 3,
    };
    let metadata = Metadata {
        explicit_bytes: 16,
        segment_bytes: 16,
        max_workgroup_lanes: 256,
        vector_rows: 128,
        ..Metadata::default()
    };
    let image = (0..=255).collect();
    let object = CodeObject { processor: "", family, image, code: 0..0, descriptor, metadata };
    let program = Program::new("test", object, listing.collect())?;
    let mut memory = Memory::default();
    let buffers =
        [4096, 4 * groups * lanes].map(|size| memory.allocate(vec![0; size as usize]).unwrap());
    let launch = Launch {
        grid: [groups, 1, 1],
        workgroup: [lanes, 1, 1],
        arguments: &buffers.map(u64::to_le_bytes).concat(),
        dynamic_shared_bytes: 0,
    };
    let counts = program.run(&launch, &mut memory)?;
    let bytes = memory.free(buffers[1])?;
    Ok((bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), counts))
}

/// Checks v1 of every lane of one wave.
#[track_caller]
fn lanes_give(family: Family, text: &str, expected: impl Fn(u32) -> u32) {
    let lanes = family.lanes() as u32;
    let (found, _) = launch(family, 1, lanes, text).unwrap();
    let expected: Vec<_> = (0..lanes).map(expected).collect();
    assert!(found == expected, "{text}\n   found {found:x?}\nexpected {expected:x?}");
}

/// Checks v1 after `text`, which starts with `inputs` in v1, v2 and so on.
#[track_caller]
fn gives(family: Family, text: &str, inputs: &[u32], expected: u32) {
    let moves = inputs.iter().zip(1..).map(|(bits, row)| format!("v_mov_b32 v{row}, {bits:#x}; "));
    lanes_give(family, &(moves.collect::<String>() + text), |_| expected);
}

#[track_caller]
fn fails(family: Family, text: &str, cause: &str) {
    let error = launch(family, 1, family.lanes() as u32, text).expect_err(cause).0;
    assert!(error.contains(cause), "{error}");
}

fn bits(value: f32) -> u32 {
    value.to_bits()
}
