//! The kernel library: against NumPy on `cpu`, and against `cpu` on the other devices.

use super::{ROOT, finish, json, text};
use std::process::Command;

fn names() -> Vec<String> {
    let listing = text("kernels --library");
    listing.lines().map(|line| line.split(' ').next().unwrap().into()).collect()
}

#[test]
fn it_is_listed_apart_and_in_the_manual() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/library.md")).unwrap();
    let built_in = text("kernels");
    assert_eq!(names().len(), 28);
    for name in names() {
        assert!(page.contains(&format!("`{name}`")), "{name}");
        assert!(!built_in.lines().any(|line| line.starts_with(&format!("{name} "))), "{name}");
    }
}

#[test]
fn every_kernel_gives_numpys_result() {
    let mut python = Command::new("python3");
    python.args(["-B", &format!("{ROOT}/tests/oracle/library_oracle.py")]);
    finish(python.arg(env!("CARGO_BIN_EXE_tilekiln")), 0);
}

#[test]
fn some_kernels_pass_on_each_vendor() {
    text("verify dropout rope gemv_q4_0 --numerics fast --device emu:sm_89");
    text("verify cumsum scaled_matmul_i8_f16 --numerics fast --device emu:gfx1201");
    text("verify quantise_q4_0 linear_gptq --numerics fast --device vulkan");
}

#[test]
#[ignore = "compiles each kernel for every target; `scripts/test --long` runs it"]
fn every_kernel_passes_on_every_target() {
    let names = names().join(" ");
    text(&format!("verify {names} --device vulkan"));
    for target in json("targets").as_array().unwrap() {
        text(&format!("verify {names} --device emu:{}", target["name"].as_str().unwrap()));
    }
}
