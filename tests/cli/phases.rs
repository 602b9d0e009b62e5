//! `explain` and `run --trace`.

use super::{ROOT, fails, finish, folder, json, numpy, text, tilekiln, within};
use serde_json::{Value, json as literal};
use std::process::Command;

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()
}

#[test]
fn explain_counts_dec1() {
    let report = json("explain dec1 --set ex=20,ey=12 --target sm_89");
    let qk = named(&report["phases"], "qk");
    assert_eq!((&qk["element"], &qk["shape"]), (&literal!("e4m3"), &literal!([96, 32])));
    assert_eq!(qk["repeats"], literal!([{ "name": "head", "count": 2 }]));
    assert_eq!(qk["flops"], 2 * (2 * 96 * 32 * 64));
    assert_eq!(named(&report["phases"], "filtered")["repeats"][0]["count"], 9);
    assert_eq!(report["grid"], literal!([3, 3, 1]));
    let counted = &json("bench dec1 --set ex=20,ey=12 --device cpu --runs 1")[0]["flops"];
    assert_eq!(&report["flops"], counted);
    assert_eq!(named(&report["weights"], "w_qk")["offsets_bytes"], literal!([25216, 43648]));
    assert_eq!(named(&report["weights"], "b_mlp")["offsets_bytes"], literal!([66496]));
    let tiles = report["target"]["tiles"].as_array().unwrap();
    for home in ["registers", "shared"] {
        assert!(tiles.iter().any(|tile| tile["home"] == home), "{home}");
    }
    let shown = text("explain dec1 --target gfx1201");
    for words in ["96x32x64", "8 chunk", "25216, 43648", "shared memory: ", "registers: "] {
        assert!(shown.contains(words), "{words}:\n{shown}");
    }
    fails(&mut tilekiln("explain dec1 --target sm_1"), 1, "sm_80");
}

#[test]
fn explain_counts_loops_that_depend_on_scalars() {
    for kernel in ["matmul_f16 --set m=70,n=9,k=200", "matmul_f16 --set m=1,n=1,k=0"] {
        let counted = &json(&format!("bench {kernel} --device cpu --runs 1"))[0]["flops"];
        assert_eq!(&json(&format!("explain {kernel}"))["flops"], counted);
    }
}

#[test]
fn the_trace_of_dec1_is_the_references() {
    let folder = folder(&[]);
    let mut oracle = Command::new("python3");
    oracle.arg(format!("{ROOT}/tests/oracle/rr_oracle.py")).current_dir(&folder);
    finish(oracle.args("run . --size 12 6 --shift 6 4 --trace".split(' ')), 0);
    for device in ["cpu", "emu:spirv-portable"] {
        let run =
            format!("run dec1 --numerics exact --in . --trace --device {device} --out {device}");
        finish(&mut within(&folder, &run), 0);
    }
    numpy(
        &folder,
        "def load(path):
    array = np.load(path + '.npy')
    return rr.E4M3[array] if array.dtype == np.uint8 else array
for device in ['cpu', 'emu:spirv-portable']:
    got = lambda name: load(f'{device}/trace_{name}')
    assert got('qk').shape == (2, 3, 2, 96, 32) and got('filtered').shape[:4] == (2, 3, 9, 64)
    pairs = [(got(name), name) for name in ['x', 'xn', 'yn']]
    pairs += [(got(name)[:, :, h], f'{name}{h}') for name in ['qk', 'v', 'p', 'o'] for h in (0, 1)]
    pairs += [(got('hidden')[:, :, j], f'a{j}') for j in range(8)]
    pairs += [(got(name)[:, :, -1], name) for name in 'yz']
    for array, name in pairs:
        assert np.array_equal(array, load(f'trace_{name}')), (device, name)
    assert np.array_equal(np.load(f'{device}/out_tokens.npy'), np.load('out_tokens.npy'))",
    );
}

const ROUNDS: &str = r#"
version = 1
scalar = [{ name = "n" }]
grid = [{ name = "g", over = 2 }]
tensor = [{ name = "out", type = "i32", shape = [2, 1], output = true }]
repeats = { i = "unrolled(2)", j = "n", k = "g" }
phase = [
    { name = "number", repeat = ["i", "j"], value = "1000 * g + 100 * i + 10 * j + column_numbers(3)" },
    { name = "alias", repeat = ["i", "j"], value = "number" },
    { name = "odd", repeat = ["i", "j"], value = "(number & 1) == 1" },
    { name = "uneven", repeat = "k", value = "k" },
    { name = "done", value = "g", epilogue = ["store(out[g])"] },
]
"#;

#[test]
fn a_trace_follows_nested_repeats_on_a_real_driver() {
    let folder = folder(&[("rounds.toml", ROUNDS)]);
    let mut run = within(&folder, "run rounds.toml --set n=4 --device vulkan --trace --out .");
    assert!(finish(&mut run, 0).1.contains("warning: `uneven` is not traced"));
    numpy(
        &folder,
        "g, i, j, _, c = np.indices((2, 2, 4, 1, 3))
want = 1000 * g + 100 * i + 10 * j + c
for name, array in [('number', want), ('alias', want), ('odd', want & 1), ('done', [[[0]], [[1]]])]:
    assert np.array_equal(np.load(f'trace_{name}.npy'), array), name",
    );
    fails(&mut within(&folder, "run rounds.toml --trace"), 2, "--out");
    fails(&mut within(&folder, "run rounds.toml --set n=1e9 --trace --out ."), 1, "over 1 GiB");
}

#[test]
fn a_rust_kernel_is_traced_by_its_names() {
    let folder = folder(&[]);
    finish(
        &mut within(&folder, "run matmul_f16 --set m=3,n=5,k=70 --device cpu --trace --out ."),
        0,
    );
    numpy(
        &folder,
        "import glob
last = np.load(sorted(glob.glob('trace_sum.?.npy'))[-1])
assert np.array_equal(last[0, 0, :3, :5].astype('f2'), np.load('out_c.npy'))",
    );
}

/// Matrix units add in their own order, and `wave` makes much of the last bits of their sum.
const SENSITIVE: &str = r#"version = 1
tensor = [
    { name = "x", type = "f16", shape = [16, 16] },
    { name = "out", type = "f16", shape = [16, 16], output = true },
]
phase = [
    { name = "sum", value = "gemm(x, x)" },
    { name = "raised", value = "sum * 1e5" },
    { name = "wave", value = "sin(raised)" },
    { name = "result", value = "f16(wave * 2)", epilogue = ["store(out)"] },
]
"#;

#[test]
fn a_failed_verify_names_the_first_phase_that_differs() {
    let folder = folder(&[("sensitive.toml", SENSITIVE)]);
    let command = "verify sensitive.toml --device emu:gfx1201";
    let (report, _) = finish(&mut within(&folder, command), 1);
    assert!(report.contains("differs is `wave`, at sensitive.toml:9:5:\n"), "{report}");
    let (report, _) = finish(within(&folder, command).arg("--json"), 1);
    let checks: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(checks[0]["first_difference"]["location"]["line"], 9);
}
