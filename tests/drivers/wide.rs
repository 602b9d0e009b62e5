//! Kernels with more arguments than a block holds. `tests/hosts` uses them too.

use std::fmt::Write;
use std::path::Path;

/// Writes `wide.toml`, a kernel with one output, this many inputs and scalars `s0`, `s1` and so on
/// after them. Each has a factor of its own, so that no two can be exchanged. It also writes
/// `plan.toml`, which runs it twice on 19 rows, at first with those scalars all zero.
pub fn write(folder: &Path, inputs: usize, scalars: usize) {
    let list =
        |count: usize, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<String>();
    let tensor = |name: &str| format!("name = \"{name}\", type = \"f32\", shape = [\"n\", 8]");
    let mut kernel = format!(
        "version = 1
scalar = [{{ name = \"n\" }}, {}]
grid = [{{ name = \"rows\", over = \"tiles(n, 16)\" }}]
test_case = [{{ n = 19{} }}]
tensor = [{} {{ {}, output = true }}]
[[phase]]
name = \"p0\"
value = \"x0[rows]\"
",
        list(scalars, &|i| format!("{{ name = \"s{i}\" }}, ")),
        list(scalars, &|i| format!(", s{i} = {}", i + 2)),
        list(inputs, &|i| format!("{{ {} }},\n", tensor(&format!("x{i}")))),
        tensor("out"),
    );
    let terms = (1..inputs).map(|i| format!("x{i}[rows]"));
    for (i, term) in terms.chain((0..scalars).map(|i| format!("f32(s{i})"))).enumerate() {
        let value = format!("p{i} + {term} * {}.0", i + 2);
        writeln!(kernel, "[[phase]]\nname = \"p{}\"\nvalue = \"{value}\"", i + 1).unwrap();
    }
    std::fs::write(folder.join("wide.toml"), kernel + "epilogue = [\"store(out[rows])\"]\n")
        .unwrap();

    let step = |name: &str, last: &str, factor: usize| {
        format!(
            "[[step]]\nname = \"{name}\"\nkernel = \"wide.toml\"\nscalars = {{ n = 19{} }}\n\
             inputs = {{ {}x{} = \"{last}\" }}\n",
            list(scalars, &|i| format!(", s{i} = {}", (i + 1) * factor)),
            list(inputs - 1, &|i| format!("x{i} = \"x{i}\", ")),
            inputs - 1,
        )
    };
    let names = list(inputs, &|i| format!("\"x{i}\", "));
    let head = format!("version = 1\ninputs = [{names}]\noutputs = [\"second.out\"]\n");
    let steps = step("first", &format!("x{}", inputs - 1), 0) + &step("second", "first.out", 1);
    std::fs::write(folder.join("plan.toml"), head + &steps).unwrap();
}
