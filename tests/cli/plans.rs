//! Plans, against NumPy.

use super::{ROOT, fails, finish, folder, json, numpy, within};
use std::fs;
use tempfile::TempDir;

/// The files of `docs/plans.md`, and the text of its plan.
fn documented() -> (TempDir, String) {
    let page = fs::read_to_string(format!("{ROOT}/docs/plans.md")).unwrap();
    let blocks = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let [narrow, both, ..] = blocks.collect::<Vec<_>>()[..] else { panic!("two examples") };
    let folder = folder(&[("net/narrow.toml", narrow), ("net/both.toml", both)]);
    finish(&mut within(&folder, "new net/wide.toml"), 0);
    (folder, both.to_owned())
}

#[test]
fn the_documented_plan_chains_two_layers() {
    let (folder, _) = documented();
    let run = "run net/both.toml --set count=70 --device";
    assert!(finish(&mut within(&folder, &format!("{run} cpu")), 0).0.contains("2 launches"));
    numpy(
        &folder,
        "r = np.random.default_rng(1)
for name, shape, ty in [('x', (70, 64), 'f2'), ('first.w', (64, 32), 'f2'), ('first.bias', 32, 'f4'),
                        ('second.w', (32, 8), 'f2'), ('second.bias', 8, 'f4')]:
    np.save(f'in_{name}.npy', r.integers(-2, 3, shape).astype(ty))",
    );
    for device in ["cpu", "vulkan", "emu:sm_89"] {
        finish(&mut within(&folder, &format!("{run} {device} --in . --out {device} --trace")), 0);
    }
    numpy(
        &folder,
        "get = lambda name: np.load(f'in_{name}.npy').astype('f8')
first = np.maximum(get('x') @ get('first.w') + get('first.bias'), 0)
second = np.maximum(first @ get('second.w') + get('second.bias'), 0).astype('f2')
for device in ['cpu', 'vulkan', 'emu:sm_89']:
    assert np.array_equal(np.load(f'{device}/trace_first.out.npy'), first), device
    assert np.array_equal(np.load(f'{device}/out_second.out.npy'), second), device",
    );
}

#[test]
fn mistakes_have_a_place_and_a_fix() {
    let (folder, plan) = documented();
    for (old, new, place, words) in [
        ("version = 1", "version = 2", "1:11", "this plan has version 2"),
        ("outputs", "output", "3:1", "did you mean `outputs`?"),
        ("kernel", "kernal", "10:1", "did you mean `kernel`?"),
        ("wide.toml", "dec11", "10:11", "did you mean `dec1`?"),
        ("{ tokens", "{ token", "11:13", "did you mean `tokens`?"),
        ("\"count\"", "\"cuont\"", "11:23", "did you mean `count`?"),
        ("\"count\"", "\"count / 8\"", "11:13", "`tokens` is 12.5"),
        ("{ x = \"x\" }", "{}", "9:9", "has no source for `x`"),
        ("{ x = \"x\" }", "{ out = \"x\" }", "12:12", "has no input `out`"),
        ("x = \"x\"", "x = \"second.out\"", "12:17", "output of an earlier step"),
        ("first.out", "first.ouy", "18:17", "did you mean `first.out`?"),
        ("first.out", "x", "18:17", "`x` is f16 [100, 64], but `x` takes f16 [100, 32]"),
        ("name = \"second\"", "name = \"first\"", "15:9", "already a step `first`"),
        ("\"first\"", "\"../a\"", "9:9", "not a valid name"),
        ("[\"x\"]", "[\"x\", \"y\"]", "2:17", "no step reads `y`"),
        ("[\"second.out\"]", "[\"x\"]", "3:13", "`x` is an input of the plan"),
    ] {
        fs::write(folder.path().join("net/both.toml"), plan.replacen(old, new, 1)).unwrap();
        let (_, error) = finish(&mut within(&folder, "check net/both.toml"), 1);
        let place = format!("--> net/both.toml:{place}\n");
        assert!(error.contains(&place) && error.contains(words), "{new}:\n{error}");
    }
    fails(&mut within(&folder, "run rr --set widht=64"), 1, "did you mean `width`?");
    fails(&mut within(&folder, "run rr --set width=80"), 1, "`ex` is 5");
}

#[test]
fn the_eleven_layers_give_the_references_tokens() {
    let folder = folder(&[]);
    numpy(
        &folder,
        "done, last = {}, None
for seed, (name, layer) in enumerate(rr.LAYERS.items()):
    given = {'weights': rr.synthetic_image(layer, seed)}
    np.save(f'in_{name}.weights.npy', given['weights'])
    if name == 'enc0':
        given = rr.synthetic_inputs(layer, 64, 64, seed)
        np.save('in_features.npy', given['input']); np.save('in_colour.npy', given['tex88'])
    elif name.startswith('enc'):
        given |= {'input': last['merged'], 'tex88': last['surface128']}
    else:
        skip = done['enc' + name[3]]
        given |= {'input': last['tokens'], 'tex88': last['surface112'], 'skip': skip['tokens'],
                  'tex96': skip['surface112'], 'tex104': skip['surface120']}
    shift = (0, 0) if name == 'enc5' else (2, 6) if name.startswith('enc') else (6, 2)
    last = done[name] = rr.run_layer(layer, given, shift, rr.MODES['exact'])[0]
np.savez('want', **{f'{n}.{t}': a for n in done for t, a in done[n].items() if t != 'head'})",
    );
    finish(&mut within(&folder, "run rr --device cpu --numerics exact --in . --out . --trace"), 0);
    numpy(
        &folder,
        "import glob
wanted = np.load('want.npz')
assert sum(name.endswith('.tokens') for name in wanted) == 10
for name, want in wanted.items():
    [path] = glob.glob(f'*_{name}.npy')
    got = np.load(path)
    assert len(np.unique(want)) > 8, name
    if want.dtype == np.uint8:
        assert np.array_equal(got, want), name
    else:
        error = np.abs(got.view(want.dtype).astype('f8') - want).max()
        assert error <= (1 if want.dtype == np.int8 else 2**-8), (name, error)",
    );
}

#[test]
fn a_built_in_plan_runs_on_synthetic_inputs() {
    let report = json("run rr --device cpu --set frame=1");
    assert_eq!(report["steps"].as_array().unwrap().len(), 11);
    assert_eq!(report["steps"][1]["scalars"]["sx"], 6.0);
    assert_eq!(report["outputs"].as_array().unwrap().len(), 3);
}
