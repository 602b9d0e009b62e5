//! The JSON Schema says what the parser says, and accepts every descriptor and plan that is shipped.

use super::{ROOT, finish, folder, text, within};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn schema() -> Value {
    serde_json::from_str(&text("schema")).unwrap()
}

/// Validates by the keywords that the schema uses, and refuses to pass over any other.
fn accepts(root: &Value, schema: &Value, value: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return schema == true };
    let has_type = |name: &Value| match name.as_str().unwrap() {
        "string" => value.is_string(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => value.is_object(),
    };
    let entries = || value.as_object().into_iter().flatten();
    let declared = |key: &str| schema["properties"].get(key);
    keywords.iter().all(|(keyword, rule)| {
        let list = || rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter();
        match keyword.as_str() {
            "$schema" | "title" | "description" | "definitions" | "examples" => true,
            "anyOf" => list().any(|choice| accepts(root, choice, value)),
            "$ref" => accepts(root, root.pointer(&rule.as_str().unwrap()[1..]).unwrap(), value),
            "type" => list().any(has_type),
            "enum" => list().any(|choice| choice == value),
            "required" => {
                !value.is_object() || list().all(|key| value.get(key.as_str().unwrap()).is_some())
            }
            "items" => value.as_array().into_iter().flatten().all(|v| accepts(root, rule, v)),
            "properties" => entries().all(|(k, v)| declared(k).is_none_or(|s| accepts(root, s, v))),
            "additionalProperties" => {
                entries().all(|(k, v)| declared(k).is_some() || accepts(root, rule, v))
            }
            other => panic!("this test does not know `{other}`"),
        }
    })
}

fn descriptors(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { descriptors(&path) } else { vec![path] });
    let is_setting =
        |path: &PathBuf| path.ends_with("Cargo.toml") || path.ends_with("tilekiln.toml");
    let files = found.filter(|path| path.extension().is_some_and(|end| end == "toml"));
    files.filter(|path| !is_setting(path)).collect()
}

#[test]
fn every_shipped_file_is_accepted() {
    let schema = schema();
    let is_valid = |text: &str| accepts(&schema, &schema, &toml::from_str(text).unwrap());
    let folders =
        ["kernels", "examples", "commands/cli/schema"].map(|name| Path::new(ROOT).join(name));
    let paths: Vec<_> = folders.iter().flat_map(|folder| descriptors(folder)).collect();
    assert!(paths.len() > 11);
    for path in paths {
        assert!(is_valid(&fs::read_to_string(&path).unwrap()), "{}", path.display());
    }
    for wrong in
        ["phases = []", "tensor = [{ name = 'x', type = 1 }]", "grid = [{}]", "step = [{}]"]
    {
        assert!(!is_valid(&format!("version = 1\n{wrong}")), "{wrong}");
    }
}

/// For each closed list in the schema, a descriptor that names `zzzz` there.
const PROBES: &[(&str, &str)] = &[
    ("/definitions/descriptor", "zzzz = 1"),
    ("/definitions/descriptor/properties/scalar/items", "scalar = [{ name = 's', zzzz = 1 }]"),
    ("/definitions/descriptor/properties/tensor/items", "tensor = [{ name = 't', zzzz = 1 }]"),
    ("/definitions/descriptor/properties/weight/items", "weight = [{ name = 'w', zzzz = 1 }]"),
    ("/definitions/descriptor/properties/grid/items", "grid = [{ name = 'g', zzzz = 1 }]"),
    ("/definitions/descriptor/properties/phase/items", "phase = [{ name = 'p', zzzz = 1 }]"),
    ("/definitions/descriptor/properties/phase/items/properties/gemm", "defaults.gemm.zzzz = 1"),
    ("/definitions/allow/items", "allow = ['zzzz']"),
    ("/definitions/descriptor/properties/weight_image", "weight_image.zzzz = 1"),
    (
        "/definitions/descriptor/properties/layouts/additionalProperties",
        "weight_image = {}\nlayouts.l.zzzz = 1\nweight = [{ name = 'w', type = 'f16', shape = [1], layout = 'l' }]",
    ),
    (
        "/definitions/descriptor/properties/tensor/items/properties/tolerance",
        "tensor = [{ name = 't', type = 'f16', shape = [1], tolerance.zzzz = 1 }]",
    ),
    (
        "/definitions/synthetic",
        "tensor = [{ name = 't', type = 'f16', shape = [1], synthetic.zzzz = 1 }]",
    ),
    (
        "/definitions/descriptor/properties/tensor/items/properties/type",
        "tensor = [{ name = 't', type = 'zzzz', shape = [1] }]",
    ),
    (
        "/definitions/descriptor/properties/tensor/items/properties/intended/items",
        "tensor = [{ name = 't', type = 'f16', shape = [1], intended = ['zzzz'] }]",
    ),
    (
        "/definitions/descriptor/properties/weight/items/properties/type",
        "weight = [{ name = 'w', type = 'zzzz', shape = [1] }]",
    ),
    ("/definitions/plan", "zzzz = 1\nstep = [{ name = 's' }]"),
    ("/definitions/steps/items", "step = [{ name = 's', zzzz = 1 }]"),
    (
        "/definitions/plan/properties/group/additionalProperties",
        "step = [{ name = 's' }]\ngroup.g.zzzz = 1",
    ),
    (
        "/definitions/plan/properties/inputs/items",
        "step = [{ name = 's' }]\ninputs = [{ name = 'x', zzzz = 1 }]",
    ),
    (
        "/definitions/plan/properties/state/additionalProperties",
        "step = [{ name = 's' }]\nstate.s.zzzz = 1",
    ),
    ("/definitions/element", "step = [{ name = 's' }]\nstate.s = { type = 'zzzz', shape = [1] }"),
];

#[test]
fn its_keys_and_types_are_the_parsers() {
    let schema = schema();
    for (pointer, probe) in PROBES {
        let folder = folder(&[("probe.toml", &format!("version = 1\n{probe}"))]);
        let (_, error) = finish(&mut within(&folder, "check probe.toml"), 1);
        let about = error.split_once("`zzzz`").unwrap_or_else(|| panic!("{probe}\n{error}")).1;
        let allowed = about.split_once("llowed: ").unwrap().1.lines().next().unwrap();
        // Truth values are for tiles alone, and no weight is an `i64`.
        let is_refused =
            |name: &str| name == "bool" || (name == "i64" && pointer.contains("/weight/"));
        let parsers: BTreeSet<_> = allowed.split(", ").filter(|name| !is_refused(name)).collect();
        let part = schema.pointer(pointer).unwrap();
        let keys = part["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key);
        let choices = ["enum", "examples"]
            .into_iter()
            .filter_map(|key| part[key].as_array())
            .flatten()
            .filter_map(Value::as_str);
        assert_eq!(keys.chain(choices).collect::<BTreeSet<_>>(), parsers, "{pointer}");
    }
    let closed = schema.to_string().matches("\"additionalProperties\":false").count();
    let tables =
        PROBES.iter().filter(|probe| schema.pointer(probe.0).unwrap()["properties"].is_object());
    assert_eq!(closed, tables.count());
}
