//! Faults in a shader are errors that name the instruction.

use tilekiln_emulator::spirv::{self, Device, MatrixConfiguration};

use crate::harness::{device, glsl, launch};
use crate::matrices::TYPES;

/// Checks that each body fails at the given instruction, for the given cause.
fn check(device: &Device, declarations: &str, cases: &[[&str; 3]]) {
    for [body, instruction, cause] in cases {
        let module = glsl(64, &format!("{TYPES}{declarations}"), body);
        let error = launch(&module, device, 1, &[0; 256], 256).expect_err(body).0;
        assert!(error.contains(instruction) && error.contains(cause), "{body}: {error}");
    }
}

#[test]
fn bad_accesses() {
    let cases = [
        ["y[id] = x[id + 193];", "OpLoad", "not inside any allocation"],
        ["Quads(target + 8).at[id] = uvec4(0);", "OpStore", "not aligned to 16"],
        ["words[id + 1] = 0;", "OpStore", "out of bounds"],
        ["uint few[4]; y[id] = few[int(id % 2) - 1];", "OpLoad", "out of bounds"],
    ];
    check(&device(32, 0), "shared uint words[64];", &cases);
    let too_large = ["words[id] = 0;", "OpVariable", "the device has 4096"];
    check(&device(32, 0), "shared uint words[1025];", &[too_large]);
}

#[test]
fn barriers_that_not_all_reach() {
    let cases = [
        ["if (lane != 3) barrier();", "OpControlBarrier", "only lanes 0xfffffff7"],
        ["if (id >= 32) return; barrier();", "OpControlBarrier", "subgroup 1 does not reach"],
        ["if (id < 32) barrier(); else barrier();", "OpControlBarrier", "does not reach"],
    ];
    check(&device(32, 0), "", &cases);
}

#[test]
fn bad_cooperative_operations() {
    let (load, store) = ("OpCooperativeMatrixLoadKHR", "OpCooperativeMatrixStoreKHR");
    let cases = [
        ["A a; if (lane > 0) coopMatLoad(a, x, 0, 8, 0);", load, "only lanes"],
        ["C c = C(1.0); if (lane > 0) c = c + c;", "OpFAdd", "only lanes"],
        ["A a; coopMatLoad(a, x, lane * 4, 8, 0);", load, "pointer is not uniform"],
        ["A a; coopMatLoad(a, x, 0, 8 + lane * 4, 0);", load, "stride is not uniform"],
        ["A a; coopMatLoad(a, words, 2, 8, 0);", load, "not aligned to 16"],
        ["coopMatStore(A(1.0), y, 0, 10, 0);", store, "stride of 40 bytes"],
        ["coopMatStore(A(1.0), words, 4, 8, 0);", store, "out of bounds"],
        ["coopMatStore(H(1.0), y, 0, 8, 0);", "OpTypeCooperativeMatrixKHR", "does not list"],
    ];
    check(&device(32, 0), "shared uint words[128];", &cases);
}

#[test]
fn an_unlisted_product_of_listed_types() {
    let mut device = device(32, 0);
    let square = device.matrices[0];
    device.matrices = vec![
        MatrixConfiguration { m: 8, ..square },
        MatrixConfiguration { n: 8, ..square },
        MatrixConfiguration { k: 8, ..square },
    ];
    let body = "C c = coopMatMulAdd(A(1.0), B(1.0), C(0.0));";
    check(&device, "", &[[body, "OpCooperativeMatrixMulAddKHR", "does not list"]]);
}

#[test]
fn unknown_instructions() {
    let cases = [
        ["y[id] = subgroupBallot(true)[0];", "OpGroupNonUniformBallot", "not emulated"],
        ["fy[id] = atan(fx[id]);", "OpExtInst", "Atan is not emulated"],
    ];
    check(&device(32, 0), "", &cases);
}

#[test]
fn bad_modules_and_devices() {
    let module = glsl(1, "", "y[id] = x[id];");
    let error = |bytes, entry, size| spirv::load(bytes, entry, &device(size, 0)).err().unwrap().0;
    assert!(error(&module, "other", 32).contains(r#"only ["main"]"#));
    assert!(error(&module, "main", 24).contains("subgroup size"));
    assert!(error(b"text", "main", 32).contains("not a SPIR-V module"));
    for length in 0..module.len() {
        assert!(spirv::load(&module[..length], "main", &device(32, 0)).is_err());
    }
}

#[test]
fn a_damaged_module_never_panics() {
    // No branches, as damage to one makes a loop that is slow to give up on.
    let body = "A a; coopMatLoad(a, x, 0, 8, 0); C c = coopMatMulAdd(a, B(1.0), C(0.0));
        words[lane] = packHalf2x16(vec2(c[lane % 8], float16_t(fx[lane])));
        y[id] = subgroupShuffleXor(pack32(unpack8(words[lane])), 1u);";
    let module = glsl(32, &format!("{TYPES} shared uint words[32];"), body);
    let mut refused = 0;
    for at in (0..module.len()).step_by(2) {
        for change in [1, 3, 0x80] {
            let mut damaged = module.clone();
            damaged[at] ^= change;
            refused += usize::from(launch(&damaged, &device(32, 0), 1, &[0; 128], 32).is_err());
        }
    }
    assert!(refused > module.len() / 2);
}
