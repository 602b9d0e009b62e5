//! tilekiln's commands on this crate's kernels. None needs a GPU.

use std::path::Path;
use std::process::Command;

/// What the program prints, if it succeeds.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(output.status.success(), "{text}{errors}");
    text
}

fn kiln(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kiln"));
    command.args(line.split(' '));
    command
}

/// After a change, `cargo insta review` shows what it did to the generated code.
#[test]
fn emit_matches_the_snapshots() {
    insta::assert_snapshot!("tile", output(&mut kiln("emit leaky_layer --stage tile")));
    insta::assert_snapshot!("sm_89", output(&mut kiln("emit add --target sm_89")));
}

#[test]
fn verify_passes_for_every_vendor() {
    for device in ["emu:spirv-rdna4", "emu:gfx1201", "emu:sm_89"] {
        let report = output(kiln("verify --device").arg(device));
        assert!(report.contains("10 of 10 checks passed"), "{report}");
    }
}

#[test]
fn stats_counts_matrix_instructions() {
    // Two workgroups take two steps of 64×48×32, in instructions of 16×16×16.
    let report = output(&mut kiln("stats dense_48 --target gfx1201 --json"));
    assert!(report.contains("\"matrix\": 48"), "{report}");
}

#[test]
fn bench_counts_the_products() {
    let report = output(&mut kiln("bench dense_48 --device cpu --runs 3 --json"));
    assert!(report.contains(&format!("\"flops\": {}", 2 * 1024 * 256 * 48)), "{report}");
}

#[test]
fn tune_replaces_a_bad_schedule() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("my-kernels.tuning.toml");
    std::fs::write(&file, "version = 1\n[schedule.leaky_layer.gfx1201]\nsubgroups = 8\n").unwrap();
    let report = output(kiln("tune leaky_layer --device emu:gfx1201 --tuning").arg(&file));
    let tuning = std::fs::read_to_string(file).unwrap();
    assert!(
        tuning.contains("leaky_layer") && !tuning.contains("subgroups = 8"),
        "{report}{tuning}"
    );
}

#[test]
fn run_dumps_the_traced_tiles() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("my-kernels-trace");
    let report = output(kiln("run attention_block --device cpu --trace --out").arg(&folder));
    assert!(report.contains("f32 [3, 2, 32, 32]"), "{report}");
    assert!(
        folder.join("trace_probabilities.npy").exists() && folder.join("trace_output.npy").exists()
    );
}

#[test]
fn an_unlisted_descriptor_may_use_our_operation() {
    assert_eq!(output(&mut kiln("check leaky_layer.toml")), "leaky_layer.toml: ok\n");
}

#[test]
fn the_program_adds() {
    let text = output(&mut Command::new(env!("CARGO_BIN_EXE_my-kernels")));
    assert!(text.starts_with("[11.0, 22.0, 33.0] on "), "{text}");
}
