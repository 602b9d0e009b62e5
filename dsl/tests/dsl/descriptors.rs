//! What descriptors can say, and the spellings that must not matter.

use crate::harness::{built, run};
use tilekiln_dsl::Kernel;

pub const LAYER: &str = r#"version = 1
scalar = [{ name = "n" }]
grid = [{ name = "rows", over = "tiles(n, 16)" }]
test_case = [{ n = 20 }]
weight_image = { bytes = 224 }
tensor = [
    { name = "x", type = "f16", shape = ["n", "width"] },
    { name = "out", type = "f16", shape = ["n", "width"], output = true },
]
weight = [
    { name = "w", type = "e4m3", shape = [2, "width", "width"], layout = "pairs" },
    { name = "bias", type = "f16", shape = [2, 1, "width"], interleave = true },
    { name = "gain", type = "f16", shape = ["width"], after = "w[0]", offset = 64 },
    { name = "spare", type = "u8", shape = [48] },
]

[parameters]
width = 8

[layouts]
pairs = { bits = ["row 0", "column 0"] }

[definitions]
input = "x[rows]"

[defaults]
rms_norm = { epsilon = 2 }

[repeats]
head = 2

[[phase]]
name = "sum"
repeat = "head"
initial = 0
gemm = { a = "input", b = "w[head]", c = "sum + bias[head]" }

[[phase]]
name = "result"
value = "sum"
epilogue = ["rms_norm(gain)", "it * 2", "store(out[rows])"]
"#;

fn text(descriptor: &str) -> String {
    built(&Kernel::from_descriptor("layer.toml", descriptor)).to_string()
}

#[test]
fn offsets_follow_from_the_declarations() {
    let weights = built(&Kernel::from_descriptor("my-layer.toml", LAYER)).signature.weights;
    let offsets: Vec<_> = weights.into_iter().map(|w| w.image.unwrap().offsets_bytes).collect();
    assert_eq!(offsets, [vec![0, 96], vec![80, 160], vec![64], vec![176]]);
}

#[test]
fn spelling_changes_nothing() {
    let table = "[parameters]\nwidth = 8\n";
    for variant in [
        format!("\u{feff}# größer\n{LAYER}").replace('\n', "\r\n").replace("    ", "\t"),
        LAYER.replace("= 8", "= 8.0").replace("= 2\n", "= 2.0\n").replace("* 2", "* 2.0"),
        LAYER.replace(table, "") + table,
        LAYER.replace("epsilon = 2", "epsilon = 9").replace("(gain)", "(epsilon = 2, gain = gain)"),
    ] {
        assert_eq!(text(&variant), text(LAYER), "{variant}");
    }
}

#[test]
fn repeats_nest_and_unroll() {
    let descriptor = r#"
        version = 1
        scalar = [{ name = "n" }]
        tensor = [{ name = "out", type = "i32", shape = [2], output = true }]
        repeats = { i = "n", j = "i", k = "unrolled(3)" }
        phase = [
            { name = "inner", repeat = ["i", "j"], initial = "outer", value = "inner + j" },
            { name = "outer", repeat = "i", initial = 100, value = "inner" },
            { name = "digits", repeat = "k", initial = 0, value = "10 * digits + [7, 8, 9][k]" },
            { name = "end", value = "concat_columns([outer, digits])", epilogue = ["store(out)"] },
        ]"#;
    let kernel = Kernel::from_descriptor("nested.toml", descriptor);
    assert_eq!(run(&kernel, &[5.0], |_, _| 0.0)["out"], [110.0, 789.0]);
    assert_eq!(run(&kernel, &[0.0], |_, _| 0.0)["out"], [100.0, 789.0]);
}

#[test]
fn a_sibling_is_the_base_with_its_items_changed() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("base.toml"), LAYER).unwrap();
    let sibling = r#"
        version = 1
        extends = "base.toml"
        weight_image = {}
        weight = [{ name = "spare", remove = true }]
        repeats.head = 1
        defaults.rms_norm.order = "[serial(1, 8)]"
        phase = [
            { name = "doubled", value = "sum * 2", insert_before = "result" },
            { name = "result", value = "doubled", epilogue = ["rms_norm(gain)", "store(out[rows])"] },
        ]"#;
    let written_out = LAYER
        .replace("bytes = 224", "")
        .replace("{ name = \"spare\"", "#")
        .replace("head = 2", "head = 1")
        .replace("epsilon = 2", "epsilon = 2, order = '[serial(1, 8)]'")
        .replace("\"it * 2\", ", "")
        .replace("value = \"sum\"", "value = 'doubled'")
        .replace(
            "name = \"result\"",
            "name = 'doubled'\nvalue = 'sum * 2'\n[[phase]]\nname = 'result'",
        );
    let kernel = Kernel::from_descriptor(folder.path().join("layer.toml"), sibling);
    assert_eq!(built(&kernel).to_string(), text(&written_out));
    assert_eq!(kernel.files(), [folder.path().join("base.toml")]);
}
