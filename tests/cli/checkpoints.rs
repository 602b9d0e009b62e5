//! Weights from checkpoints as they are published.

use super::{fails, finish, folder, numpy, within};
use tempfile::TempDir;

const PLAN: &str = r#"version = 1
inputs = [{ name = "x", type = "f32", shape = [2, 4] }]
outputs = { y = "layers" }
step = [{ name = "layers", kernel = "nn/linear", repeat = 2, prefix = "net.{2 * index}" }]"#;

const SAVE: &str = "import json, os
def save(path, arrays):
    header, data = {}, b''
    for name, (dtype, array) in arrays.items():
        header[name] = {'dtype': dtype, 'shape': array.shape, 'data_offsets': [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    open(path, 'wb').write(len(text).to_bytes(8, 'little') + text + data)
r = np.random.default_rng(1)
x, a, b, c, d = (r.integers(-3, 4, shape).astype('f4') for shape in [(2, 4), (4, 4), 4, (4, 4), 4])
first = {'net.0.weight': ('F16', a.astype('f2')), 'net.0.bias': ('F32', b.reshape(1, 4))}
second = {'net.2.weight': ('BF16', (c.view('u4') >> 16).astype('u2')), 'net.2.bias': ('F32', d)}
";

fn published(more: &str) -> TempDir {
    let folder = folder(&[("net.toml", PLAN)]);
    let files = "np.save('in_x.npy', x)
save('whole/model.safetensors', first | second)
save('shards/a.safetensors', first); save('shards/b.safetensors', second)
homes = dict.fromkeys(first, 'a.safetensors') | dict.fromkeys(second, 'b.safetensors')
def index(path, homes): json.dump({'metadata': {}, 'weight_map': homes}, open(path, 'w'))
index('shards/model.safetensors.index.json', homes)";
    numpy(&folder, &format!("{SAVE}{files}\n{more}"));
    folder
}

#[test]
fn whole_or_sharded_and_widened() {
    let folder = published("");
    let paths =
        ["whole", "whole/model.safetensors", "shards", "shards/model.safetensors.index.json"];
    for (number, path) in paths.iter().enumerate() {
        let run = format!("run net.toml --device cpu --in . --weights {path} --out {number}");
        assert_eq!(finish(&mut within(&folder, &run), 0).1, "");
        let (listing, _) = finish(&mut within(&folder, &format!("inspect {path}")), 0);
        assert!(
            listing.contains("4 tensors") && listing.contains("net.2.weight  BF16  [4, 4]"),
            "{listing}"
        );
    }
    let check = "for n in range(4): assert np.array_equal(np.load(f'{n}/out_y.npy'), (x @ a.T + b) @ c.T + d)";
    numpy(&folder, &format!("{SAVE}{check}"));
}

#[test]
fn a_wrong_tensor_gets_one_short_line() {
    let folder = published(
        "save('prefixed.safetensors', {'module.' + k: v for k, v in (first | second).items()})
save('typo.safetensors', first | {'net.2.wieght': second['net.2.weight'], 'net.2.bias': ('F32', d)})
save('shape.safetensors', first | second | {'net.2.bias': ('F32', c)})
save('wide.safetensors', first | second | {'net.2.bias': ('F64', d.astype('f8'))})
save('more.safetensors', first | second | {'net.4.bias': ('F32', d), 'steps': ('I64', np.zeros(1, 'i8'))})
index('shards/lost.index.json', homes | {'net.2.bias': 'c.safetensors'})
index('shards/moved.index.json', homes | {'net.2.bias': 'a.safetensors'})
index('shards/outside.index.json', homes | {'net.2.bias': '../whole/model.safetensors'})",
    );
    let run = |weights: &str| {
        within(&folder, &format!("run net.toml --device cpu --in . --weights {weights}"))
    };
    for (file, words) in [
        ("prefixed.safetensors", "no tensor `net.0.weight`; the nearest is `module.net.0.weight`"),
        (
            "typo.safetensors",
            "step `layers.1`: typo.safetensors has no tensor `net.2.weight`; the nearest is `net.",
        ),
        (
            "shape.safetensors",
            "`net.2.bias` in shape.safetensors: its shape is [4, 4], but the kernel takes [4]",
        ),
        (
            "wide.safetensors",
            "its type is F64, but the kernel takes F32; to round it, give `offsets` `narrow = true`",
        ),
        ("shards/lost.index.json", "cannot read shards/c.safetensors"),
        ("shards/moved.index.json", "where that is not"),
        ("shards/outside.index.json", "is not in its folder"),
    ] {
        let (_, error) = finish(&mut run(file), 1);
        assert!(
            error.contains(words) && error.lines().count() == 1 && error.len() < 160,
            "{error}"
        );
    }
    assert_eq!(
        finish(&mut run("more.safetensors"), 0).1,
        "warning: no step reads the checkpoint's `net.4.bias`\n"
    );
}

#[test]
fn a_descriptor_says_which_weights_may_be_rounded() {
    let layer = "version = 1
        tensor = [{ name = 'out', type = 'f16', shape = [2], output = true }]
        weight = [{ name = 'w', key = 'a.b', type = 'f16', shape = [2], narrow = true }]
        phase = [{ name = 'y', value = 'store(w, out)' }]";
    let folder = folder(&[
        ("k.toml", layer),
        ("strict.toml", &layer.replace("true }]\n        phase", "false }]\nphase")),
    ]);
    let files = "for name, value in [('fits', 0.1), ('large', 7e4)]:
    save(f'{name}.safetensors', {'a.b': ('F32', np.array([value, -np.inf], 'f4'))})";
    numpy(&folder, &format!("{SAVE}{files}"));
    finish(&mut within(&folder, "run k.toml --device cpu --weights fits.safetensors --out ."), 0);
    numpy(&folder, "assert list(np.load('out_out.npy')) == [np.float16(0.1), -np.inf]");
    fails(
        &mut within(&folder, "run k.toml --device cpu --weights large.safetensors"),
        1,
        "70000, which is too large for f16",
    );
    fails(
        &mut within(&folder, "run strict.toml --device cpu --weights fits.safetensors"),
        1,
        "`narrow = true`",
    );
}
