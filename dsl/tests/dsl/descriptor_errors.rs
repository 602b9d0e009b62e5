//! Mistakes in descriptors are reported once each, at their line and column.

use crate::descriptors::LAYER;
use crate::errors::assert_errors;
use tilekiln_dsl::Kernel;

#[track_caller]
fn check(text: &str, wanted: &[(&str, &str)]) {
    let kernel = Kernel::from_descriptor("layer.toml", text).with_library(&[("base.toml", LAYER)]);
    assert_errors(kernel, "layer.toml", text, wanted);
}

/// What is replaced, by what, the text at the error's place, and part of its message.
#[rustfmt::skip]
const MISTAKES: &[[&str; 4]] = &[
    ["version = 1", "version = 2", "2", "reads version 1"],
    ["width = 8", "width = 8\ntest_case = [{ n = 1 }]", "test_case = [{ n = 1 ", "move it above"],
    ["width = 8", "width = 8\n[parameters] #", "parameters] #", "as in `[[phase]]`"],
    ["width = 8", "width = 'depth'", "depth", "or declare it, in `scalar`"],
    ["x[rows]", "x[rows * 2]", "* 2]", "such as its `row_numbers(..)`"],
    ["version = 1\n", "", "scalar", "write `version = 1`"],
    ["[parameters]", "[paramters]", "paramters", "did you mean `parameters`?"],
    ["width = 8", "width = = 8", "= 8", "not valid TOML"],
    ["width = 8", "width = 2026-01-01", "2026", "cannot hold this value"],
    ["width = 8", "width = '2 * width'", "width'", "break width -> width"],
    ["width = 8", "width = '8 / 0'", "/ 0", "must be finite"],
    ["width = 8", "width = 'n'", "n'", "a build-time value"],
    ["width = 8", "width = 8\nx = 1", "x\"", "also declared at layer.toml:19:1"],
    ["width = 8", "width = 8\nunused = 'widt'", "widt'", "did you mean `width`?"],
    ["\"u8\"", "\"e4m4\"", "e4m4", "did you mean `e4m3`?"],
    ["[48]", "['n']", "{ name = \"spare", "constant extents"],
    ["[48]", "['1e400']", "1e400", "`1e400` would become inf"],
    ["[48]", "[1e-400]", "1e-400", "`1e-400` would become 0"],
    ["[48]", "['97 / 2']", "/ 2", "48.5 is not a value of i32"],
    ["[48]", "48", "48", "a list is needed"],
    ["output = true", "ouput = true", "ouput", "did you mean `output`?"],
    ["output = true", "output = 'yes'", "yes", "`true` or `false`"],
    ["output = true", "output = false", "store(", "`out` is an input"],
    ["offset = 64", "offset = 66", "66", "the declarations make it 64"],
    ["offset = 64", "offset = 60", "60", "`gain` at 60 overlaps `w`, at bytes 0..64"],
    ["bytes = 224", "bytes = 225", "225", "the declarations make it 224"],
    ["\"w[0]\"", "\"w[2]\"", "w[2]", "has no matrix 2"],
    ["layout = \"pairs\"", "layout = \"pair\"", "pair", "did you mean `pairs`?"],
    ["\"row 0\"", "\"row 1\"", "[\"row 1", "do not make a block"],
    ["weight_image = { bytes = 224 }", "", "pairs", "add `weight_image = {}`"],
    ["n = 20", "n = -1", "{ n = -1", "-1"],
    ["tiles(n, 16)", "tiles(n % 3, 16)", "tiles", "before the launch"],
    ["epsilon = 2", "epsilom = 2", "epsilom", "did you mean `epsilon`?"],
    ["epsilon = 2", "", "rms_norm(", "was given no `epsilon`"],
    ["\"x[rows]\"", "\"x[rows] + sum\"", "sum\"", "`input` depends on `sum`"],
    ["repeat = \"head\"", "repeat = \"heads\"", "heads", "did you mean `head`?"],
    ["initial = 0", "initial = 'x[0..2]'", "{ a", "the accumulator must be f16[16x8]"],
    ["initial = 0\ngemm =", "initial = 'x[0..2]'\nvalue = 'input' #", "x[0..2]", "each round gives f16[16x8]"],
    ["initial = 0", "inital = 0", "inital", "did you mean `initial`?"],
    ["a = \"input\"", "A = \"input\"", "A =", "unknown operand of `gemm`: `A`"],
    ["a = \"input\"", "a = \"inptu\"", "inptu", "did you mean `input`?"],
    ["a = \"input\"", "a = \"input[.., ..4]\"", "{ a", "cannot multiply f16[16x4] by f16[8x8]"],
    ["w[head]", "w[2]", "w[2]", "axis 0 of `w` has no index 2"],
    ["value = \"sum\"", "value = \"head\"", "head", "only phases whose `repeat`"],
    ["value = \"sum\"", "value = \"result\"", "result", "read by later ones"],
    ["value = \"sum\"", "", "[[phase]]", "either `gemm` or `value`"],
    ["value = \"sum\"", "value = '''\n  sum +\n  (1 ? 2)'''", "? 2", "cannot hold '?'"],
    ["rms_norm(gain)", "rms_nrom(gain)", "rms_nrom", "did you mean `rms_norm`?"],
    ["rms_norm(gain)", "rms_norm(gain", "\", \"it", "expected `,` or `)`"],
    ["rms_norm(gain)", "rms_norm(f32(gain))", "f32", "a tile of f16 is needed"],
    ["rms_norm(gain)", "sigmoid(gain)", "gain", "too many operands"],
    ["rms_norm(gain)", "softmax(cubik)", "cubik", "did you mean `cubic`?"],
    ["it * 2", "sum * 2", "sum * 2", "ignores the result so far"],
    ["it * 2", "it * 2x", "2x", "is not a number"],
    ["it * 2", "it * row_numbers(16)", "* row", "must have one element type"],
    ["it * 2", "f32(it)", "store(", "was given f32[16x8]"],
    ["out[rows]", "w[0]", "w[0]", "weights are never written"],
    [", \"store(out[rows])\"", "", "out\", type", "the output `out` is never written"],
];

#[test]
fn each_mistake_is_reported_once_at_its_place() {
    let failures = MISTAKES.iter().filter(|[old, new, place, message]| {
        assert!(LAYER.contains(old), "{old}");
        std::panic::catch_unwind(|| check(&LAYER.replacen(old, new, 1), &[(place, message)]))
            .is_err()
    });
    assert_eq!(failures.collect::<Vec<_>>(), [&[""; 4]; 0]);
}

#[test]
fn one_run_reports_several() {
    let text = LAYER.replace("\"u8\"", "\"i4\"").replace("w[head]", "ww").replace("it * 2", "elu");
    check(&text, &[("i4", "unknown type"), ("ww", "unknown name"), ("elu", "unknown operation")]);
}

#[test]
fn columns_count_characters() {
    let text = "\u{feff}version = 1\r\nphase = [{ name = 'p', value = '\u{a0}\u{a0}q' }]\r\n";
    check(text, &[("q", "unknown name `q`")]);
}

#[test]
fn a_sibling_cannot_change_what_is_not_there() {
    let sibling = |rest| format!("version = 1\nextends = 'base.toml'\n{rest}");
    check(&sibling("parameters.widht = 4"), &[("widht", "did you mean `width`?")]);
    check(&sibling("phase = [{ name = 'sun', remove = true }]"), &[("sun", "did you mean `sum`?")]);
    check("version = 1\nextends = 'none.toml'", &[("none", "there is no descriptor at none.toml")]);
}

fn message(kernel: Kernel) -> String {
    let [error] = &kernel.build().unwrap_err()[..] else { panic!("not one error") };
    error.to_string()
}

#[test]
fn unreadable_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layer.toml");
    assert!(message(Kernel::from_descriptor_file(&path)).contains("cannot read"));
    let here = format!("starts at {}", env!("CARGO_MANIFEST_DIR"));
    assert!(message(Kernel::from_descriptor_file("absent.toml")).contains(&here));
    let wide = "\u{feff}version = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, wanted) in [
        (wide, "layer.toml:1:1: this file is in UTF-16"),
        (b"version = 1\n# gr\xf6\xdfer".to_vec(), "layer.toml:2:5: this character is not UTF-8"),
        (
            b"version = 1\nextends = 'layer.toml'".to_vec(),
            "layer.toml:2:12: `extends` goes in a circle",
        ),
        (vec![b'#'; 2 << 20], "too large"),
        (vec![], "has no version"),
        (b"version = 1\n[[step]]".to_vec(), "this is a plan"),
        (
            b"version = 1\n[repeats]\nr = '0..3'\n[[phase]]\nname = 'p'\nrepeat = 'r'\nvalue = 1"
                .to_vec(),
            "a count, or `tiles",
        ),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let found = message(Kernel::from_descriptor_file(&path));
        assert!(found.contains(wanted), "{found}");
    }
}

#[test]
fn sizes_and_nesting_are_bounded() {
    let chain: String = (0..999).map(|i| format!("d{i} = 'd{} + 1'\n", i + 1)).collect();
    for (old, new, wanted) in [
        ("it * 2", format!("{}it{}", "(".repeat(99), ")".repeat(99)), "nested too deeply"),
        ("it * 2", format!("it{}", " + 1".repeat(999)), "too long"),
        ("it * 2", format!("it{}", " + 1".repeat(400)), "nested too deeply"),
        ("width = 8", format!("width = 'd0'\n{chain}d999 = 1"), "nested too deeply"),
        ("width = 8", format!("width = {}", "[".repeat(9999)), "not valid TOML"),
        ("it * 2", "broadcast(it[0], 9999999, 8)".into(), "a tile holds from 1 to"),
        ("repeat = \"head\"", format!("repeat = {:?}", ["head"; 5]), "nest at most 4"),
        ("[48]", "[99999, 1, 1]".into(), "too many matrices"),
    ] {
        let found = message(Kernel::from_descriptor("layer.toml", LAYER.replace(old, &new)));
        assert!(found.contains(wanted), "{found}");
    }
    let endless =
        LAYER.replace("head = 2", "head = 'unrolled(2000000000)'").replace("[head]", "[0]");
    assert!(message(Kernel::from_descriptor("layer.toml", endless)).contains("too large"));
}

#[test]
fn no_missing_character_causes_a_panic_or_a_silent_failure() {
    for at in 0..LAYER.len() {
        let text = format!("{}{}", &LAYER[..at], &LAYER[at + 1..]);
        match Kernel::from_descriptor("layer.toml", &text).build() {
            Ok(kernel) => tilekiln_ir::tile::verify(&kernel).unwrap(),
            Err(errors) => {
                for error in errors {
                    let placed = &*error.location.file == "layer.toml" && error.location.line > 0;
                    assert!(placed && !error.message.contains("internal"), "{error}\n{text}");
                }
            }
        }
    }
}
