//! What the compiler makes of each kernel. Review a change with `cargo insta review`.
//!
//! A snapshot shows that output changed; `tests/conformance` shows that it is right. LLVM IR is
//! taken before LLVM's passes, so nothing here depends on the machine or on LLVM's patch level.

use std::collections::BTreeMap;
use std::fmt::Write;
use tilekiln_driver::{Compiler, Numerics, Options, Stage};
use tilekiln_dsl::*;
use tilekiln_ir::{Target, lane};
use tilekiln_lower as lower;

/// One target of each emitter, and the stage that is the emitter's own.
const TARGETS: [(&str, Stage); 3] =
    [("spirv-rdna4", Stage::Asm), ("gfx1201", Stage::Llvm), ("sm_89", Stage::Asm)];

/// A kernel whose lane IR has fewer lines is shown whole at every stage.
const SMALL: usize = 150;

/// Two chained products, small enough to read at every stage.
#[kernel]
fn chain(
    #[shape(16, 32)] x: &Tensor<E4M3>,
    #[shape(32, 32)] up: &Weights<E4M3>,
    #[shape(32, 16)] down: &Weights<E4M3>,
    #[shape(16, 16)] out: &mut Tensor<F16>,
) {
    let hidden = gemm(x.load((.., ..)), up.load((.., ..)), zeros::<F32>([16, 32]));
    let sum = gemm(e4m3_requantise(hidden), down.load((.., ..)), zeros::<F32>([16, 16]));
    out.store((.., ..), sum.to::<F16>());
}

fn assert_snapshot(name: String, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("accepted");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// How often each instruction stands in a function's text.
fn mix(text: &str) -> String {
    let mut counts = BTreeMap::<&str, u32>::new();
    for line in text.lines() {
        let mut words = line.split_once(" = ").map_or(line, |(_, rest)| rest).split_whitespace();
        let called = line.split_once("@llvm.").and_then(|(_, rest)| rest.split('(').next());
        let name = called.or(words.find(|word| !word.starts_with('@'))).unwrap_or_default();
        if name.starts_with(char::is_alphabetic)
            && !name.ends_with(':')
            && !line.starts_with("declare")
        {
            *counts.entry(name.trim_end_matches(';')).or_default() += 1;
        }
    }
    counts.into_iter().map(|(name, count)| format!("{count:>7} {name}\n")).collect()
}

#[test]
fn tile_ir() {
    for kernel in tilekiln_kernels::all() {
        assert_snapshot(format!("{}.tile", kernel.name()), &kernel.build().unwrap().to_string());
    }
}

// In two halves, which run side by side.
#[test]
fn later_stages_of_even_kernels() {
    later_stages(0);
}

#[test]
fn later_stages_of_odd_kernels() {
    later_stages(1);
}

fn later_stages(first: usize) {
    for kernel in tilekiln_kernels::all().into_iter().chain([chain()]).skip(first).step_by(2) {
        let (tile, mut text) = (kernel.build().unwrap(), String::new());
        for (target, stage) in TARGETS {
            let schedule = tilekiln_ir::Schedule::default();
            let function =
                lower::lower(&tile, Target::named(target).unwrap(), Numerics::Fast, &schedule)
                    .unwrap();
            let options = Options::new(target, Numerics::Fast).unwrap();
            let (lane, emitted) =
                (function.to_string(), Compiler::new().emit(&kernel, &options, stage).unwrap());
            let is_small = lane.lines().count() < SMALL;
            assert!(is_small || kernel.name() != "chain", "it is there to be shown whole");
            let [lane, emitted] =
                if is_small { [lane, emitted] } else { [lane::summary(&function), mix(&emitted)] };
            writeln!(text, "==== {target}: lane IR\n{lane}\n==== {target}: emitted\n{emitted}")
                .unwrap();
        }
        assert_snapshot(format!("{}.lowered", kernel.name()), &text);
    }
}

#[test]
fn placed_ir() {
    let shown = ["matmul_f16", "mlp_64", "attention", "k_mean", "k_swin_1h_32_fp8", "dec1"];
    let kernels =
        tilekiln_kernels::all().into_iter().filter(|kernel| shown.contains(&kernel.name()));
    for kernel in kernels.chain([chain()]) {
        for (target, _) in TARGETS {
            let options = Options::new(target, Numerics::Fast).unwrap();
            let text = Compiler::new().emit(&kernel, &options, Stage::Placed).unwrap();
            assert_snapshot(format!("{}.{target}.placed", kernel.name()), &text);
        }
    }
}

#[test]
fn changing_a_constant_of_dec1_changes_a_few_lines() {
    let text = |default: &str| {
        let source =
            format!("version = 1\nextends = 'kernels/layers/dec1.toml'\n[defaults]\n{default}");
        Kernel::from_descriptor("dec1.toml", source).build().unwrap().to_string()
    };
    for edit in ["clamped_cubic_activation.a = 0.4", "rms_norm.epsilon = 0.25", "softmax.c1 = 0.9"]
    {
        let (before, after) = (text(""), text(edit));
        let only_in = |a: &str, b: &str| {
            a.lines().filter(|line| !b.lines().any(|other| other == *line)).count()
        };
        let changed = only_in(&before, &after) + only_in(&after, &before);
        assert!((1..20).contains(&changed), "{edit} changed {changed} lines");
    }
}
