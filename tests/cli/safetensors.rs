//! Weights and inputs from `.safetensors` files, which Python writes from the format's definition.

use super::{ROOT, fails, finish, folder, numpy, within};
use tempfile::TempDir;

const SUM: &str = r#"
version = 1
scalar = [{ name = "n" }]
tensor = [
    { name = "x", type = "f32", shape = ["n", 8] },
    { name = "out", type = "f32", shape = ["n", 8], output = true },
]
weight = [
    { name = "small", type = "e4m3", shape = [2, 8] },
    { name = "half", type = "f16", shape = [2, 8] },
    { name = "brain", type = "bf16", shape = [2, 8] },
]
test_case = [{ n = 2 }]
[[phase]]
name = "sum"
value = "x[0..2] + f32(small) + 16 * f32(half) + 256 * f32(brain)"
epilogue = ["store(out[0..2])"]
"#;

/// Writes `all.safetensors` from the tensors `t`, after `change`.
fn write(folder: &TempDir, change: &str) {
    let script = format!(
        "import json
n = np.arange(16, dtype='f4').reshape(2, 8)
t = dict(x=('F32', 4096 * n), small=('F8_E4M3', rr.encode(n)), half=('F16', n.astype('f2')),
         brain=('BF16', (n.view('u4') >> 16).astype('u2')), other=('F64', n.astype('f8')))
{change}
header, data = dict(__metadata__=dict(format='pt')), b''
for name, (dtype, a) in t.items():
    header[name] = dict(dtype=dtype, shape=a.shape, data_offsets=[len(data), len(data) + a.nbytes])
    data += a.tobytes()
header = json.dumps(header).encode()
open('all.safetensors', 'wb').write(len(header).to_bytes(8, 'little') + header + data)"
    );
    numpy(folder, &script);
}

#[test]
fn inputs_and_weights_of_every_float_type() {
    let folder = folder(&[("sum.toml", SUM)]);
    write(&folder, "np.save('in_x.npy', 0 * n)");
    for files in ["--in all.safetensors --out a", "--in . --weights all.safetensors --out b"] {
        finish(&mut within(&folder, &format!("run sum.toml --device cpu {files}")), 0);
    }
    numpy(
        &folder,
        "n = np.arange(16).reshape(2, 8)
assert np.array_equal(np.load('a/out_out.npy'), 4369 * n)
assert np.array_equal(np.load('b/out_out.npy'), 273 * n)",
    );
}

#[test]
fn wrong_names_types_and_shapes_are_named() {
    let folder = folder(&[("sum.toml", SUM)]);
    let run = |path| within(&folder, &format!("run sum.toml --device cpu --weights {path}"));
    for (change, words) in [
        ("t['halff'] = t.pop('half')", "has no tensor `half`; the nearest is `halff`"),
        (
            "t['brain'] = t['half']",
            "`brain` in all.safetensors: its type is F16, but the kernel takes BF16",
        ),
        ("t['half'] = 'F16', t['half'][1].T", "[8, 2], but the kernel takes [2, 8]; transpose it"),
    ] {
        write(&folder, change);
        fails(&mut run("all.safetensors"), 1, words);
    }
    let whole = std::fs::read(folder.path().join("all.safetensors")).unwrap();
    for length in [0, 20, whole.len() - 1] {
        std::fs::write(folder.path().join("cut.safetensors"), &whole[..length]).unwrap();
        fails(&mut run("cut.safetensors"), 1, "is cut short");
    }
    fails(&mut run("sum.toml"), 1, "not a folder or a .safetensors file");
}

#[test]
fn a_tensor_of_an_unknown_type_matters_only_if_it_is_taken() {
    let folder = folder(&[("sum.toml", SUM)]);
    let case = format!("{ROOT}/tests/cli/cases/unused_e8m0.safetensors");
    finish(within(&folder, "run matmul_f16 --device cpu --out . --in").arg(&case), 0);
    numpy(
        &folder,
        &format!(
            "data = np.fromfile({case:?}, 'u1')[-120:-8].view('f2').astype('f8')
wanted = data[:35].reshape(5, 7) @ data[35:].reshape(7, 3)
assert np.allclose(np.load('out_c.npy'), wanted, rtol=1e-3, atol=1e-3)"
        ),
    );
    let mut run = within(&folder, "run sum.toml --device cpu --in all.safetensors");
    write(&folder, "t['packed'] = 'F4', np.zeros(3, 'u1'); t['n'] = 'I64', np.int64([2])");
    finish(&mut run, 0);
    write(&folder, "t['small'] = 'F8_E8M0', t['small'][1]");
    fails(&mut run, 1, "its type is F8_E8M0, but the kernel takes F8_E4M3");
}
