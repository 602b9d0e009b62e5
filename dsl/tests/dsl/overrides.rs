//! What a descriptor that extends another states to no effect is an error.

use tilekiln_dsl::Kernel;

const BASE: &str = "version = 1
    tensor = [{ name = 'out', type = 'f32', shape = [4], output = true }]
    parameters = { gain = 2, spare = 3 }
    definitions = { scaled = 'out * gain' }
    repeats = { round = 2 }
    phase = [{ name = 'inner', value = 'scaled + 1' },
             { name = 'result', repeat = 'round', value = 'inner', epilogue = ['store(out)'] }]";

fn errors(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sibling.toml");
    std::fs::write(folder.path().join("base.toml"), BASE).unwrap();
    std::fs::write(&path, format!("version = 1\nextends = 'base.toml'\n{text}")).unwrap();
    let errors = Kernel::from_descriptor_file(path).build().err().unwrap_or_default();
    errors.iter().map(|error| format!("{}: {error}\n", error.location.line)).collect()
}

#[test]
fn an_override_that_nothing_uses_is_refused() {
    for (text, message) in [
        ("parameters = { gian = 3 }", "did you mean `gain`?"),
        ("parameters = { spare = 4 }", "the parameter `spare` is never used"),
        ("definitions = { scald = 'out' }", "did you mean `scaled`?"),
        ("repeats = { rounds = 3 }", "did you mean `round`?"),
        ("layouts = { blocks = { bits = [] } }", "the layout `blocks` overrides nothing"),
        ("grid = [{ name = 'Rows', over = 2 }]", "the grid axis `Rows` overrides nothing"),
        ("defaults.layer_norm.epsilon = 1", "defaults `layer_norm` overrides nothing"),
        ("allow = ['half_sums']", "this file has no phase, so `allow` changes nothing"),
        ("scalar = [{ name = 'n' }]", "the scalar `n` overrides nothing"),
        ("tensor = [{ name = 'Out', type = 'f16', shape = [4] }]", "did you mean `out`?"),
        (
            "weight = [{ name = 'w', type = 'f16', shape = [4] }]",
            "the weight `w` overrides nothing",
        ),
        ("phase = [{ name = 'Inner', value = 'scaled' }]", "did you mean `inner`?"),
        ("phase = [{ name = 's', repeat = 'round', initial = 0, value = 's + 1' }]", "phase `s`"),
    ] {
        let errors = errors(text);
        assert!(errors.starts_with("3: ") && errors.contains(message), "{text}\n{errors}");
    }
}

#[test]
fn one_that_is_read_or_that_stores_is_not() {
    for text in [
        "parameters = { gain = 'spare + 1', spare = 4 }",
        "phase = [{ name = 'more', value = 'inner', epilogue = ['store(out)'] }]",
        // This leaves `scaled` unread, but that is the base's.
        "phase = [{ name = 'first', value = 'out', insert_before = 'inner' },
                  { name = 'inner', value = 'first' }]",
    ] {
        assert_eq!(errors(text), "", "{text}");
    }
}

#[test]
fn a_file_in_the_middle_is_checked_too() {
    let folder = tempfile::tempdir().unwrap();
    let build = |middle: &str| {
        let last =
            "version = 1\nextends = 'middle.toml'\nphase = [{ name = 'inner', value = 'out' }]";
        let middle = format!("version = 1\nextends = 'base.toml'\n{middle}");
        for (name, text) in [("base", BASE), ("middle", &middle), ("last", last)] {
            std::fs::write(folder.path().join(format!("{name}.toml")), text).unwrap();
        }
        Kernel::from_descriptor_file(folder.path().join("last.toml")).build()
    };
    let errors = build("phase = [{ name = 'Result', value = 'inner' }]").unwrap_err();
    assert!(errors[0].location.file.ends_with("middle.toml"), "{}", errors[0]);
    // The last file replaces the only reader of `twice`.
    build("definitions.twice = '2 * out'\nphase = [{ name = 'inner', value = 'twice' }]").unwrap();
}
