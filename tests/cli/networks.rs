//! Plans as whole networks: groups, repeats, sizes, state, memory, pictures and limits.

use super::{ROOT, fails, finish, folder, numpy, within};
use serde_json::Value;
use std::fs;
use tempfile::TempDir;

/// `out = factor × x + offset`, on any shape.
const AFFINE: &str = "version = 1
extends = 'parts/elements.toml'
parameters = { factor = 1, offset = 0 }
phase = [{ name = 'values', value = 'f32(x[rows, columns]) * factor + offset' }]";

const INPUT: &str = "version = 1\ninputs = [{ name = 'x', type = 'f32', shape = ['count', 4] }]\nparameters.count = 3\n";

fn with_plan(rest: &str) -> TempDir {
    folder(&[("affine.toml", AFFINE), ("net.toml", &format!("{INPUT}{rest}"))])
}

fn report(folder: &TempDir, command: &str) -> Value {
    finish(within(folder, command).arg("--json"), 0).0.parse().unwrap()
}

const GROUPS: &str = "parameters.factors = [2, 3]
outputs = { y = 'reshape(pairs.a, [2, -1])', tap = 'pairs.0.scaled.0', other = 'pairs.b' }
[[step]]
name = 'pairs'
group = 'pair'
repeat = 2
inputs = { p = 'x', q = 'x' }
carry = { p = 'b', q = 'a' }
parameters = { factor = 'factors[index]', shifts = 'index == 1' }
[group.pair]
inputs = ['p', 'q']
outputs = { a = 'sum', b = 'shifted' }
parameters = { factor = 1, shifts = false, twice = '2 * factor' }
step = [
    { name = 'scaled', kernel = 'affine.toml', repeat = 2, parameters.factor = 'twice' },
    { name = 'shifted', kernel = 'affine.toml', when = 'shifts', parameters.offset = 'shape(q)[1]' },
    { name = 'sum', kernel = 'nn/add', inputs = { x = 'shifted', y = 'q' }, parameters.activation = 'relu' },
]";

#[test]
fn groups_repeat_and_sizes_come_from_the_input() {
    let folder = with_plan(GROUPS);
    numpy(&folder, "np.save('in_x.npy', np.arange(-8, 12, dtype='f4').reshape(5, 4))");
    for device in ["cpu", "emu:sm_89"] {
        let run = report(&folder, &format!("run net.toml --in . --out . --device {device}"));
        assert_eq!(
            (run["parameters"]["count"].as_f64(), run["steps"][4]["name"].as_str()),
            (Some(5.0), Some("pairs.1.scaled.1"))
        );
        numpy(
            &folder,
            "x = np.load('in_x.npy'); a, b = np.maximum(17 * x, 0), 36 * 16 * x + 4
assert np.array_equal(np.load('out_y.npy'), np.maximum(a + b, 0).reshape(2, 10))
assert np.array_equal(np.load('out_tap.npy'), 4 * x) and np.array_equal(np.load('out_other.npy'), b)",
        );
    }
    fails(
        &mut within(&folder, "run net.toml --in . --set count=4"),
        1,
        "`x` has the extents [5, 4], but the plan takes [4, 4]",
    );
}

#[test]
fn every_command_takes_a_plan() {
    let folder = with_plan(&format!("summary = '<a> & b'\n{GROUPS}"));
    let explained = report(&folder, "explain net.toml --set count=1000");
    assert_eq!(
        (explained["steps"].as_array().unwrap().len(), &explained["kernels"]),
        (7, &4.into())
    );
    assert_eq!(explained["steps"][0]["live_bytes"], 32_000);
    fs::write(
        folder.path().join("net.svg"),
        finish(&mut within(&folder, "explain net.toml --svg"), 0).0,
    )
    .unwrap();
    numpy(
        &folder,
        "import re, xml.etree.ElementTree as tree
text = ' '.join(tree.parse('net.svg').getroot().itertext())
assert '<a> & b' in text and 'Peak memory' in text and 'pairs.1.sum' in text
assert abs(sum(map(float, re.findall(r'([0-9.]+)%', text))) - 100) < 1",
    );
    let checks = report(&folder, "verify net.toml --device emu:sm_89 --numerics fast");
    assert_eq!(
        (checks.as_array().unwrap().len(), checks[1]["step"].as_str()),
        (4, Some("pairs.0.sum"))
    );
    assert_eq!(
        report(&folder, "bench net.toml --device cpu --runs 2")[0]["steps"]
            .as_array()
            .unwrap()
            .len(),
        7
    );
    assert_eq!(
        report(&folder, "stats net.toml --gpu rtx4090")[0]["steps"].as_array().unwrap().len(),
        2
    );
    assert!(report(&folder, "stats net.toml --target sm_89")[3]["per_workgroup"].is_object());
    fails(&mut within(&folder, "verify net.toml affine.toml"), 2, "name it alone");

    // A schedule reaches the kernel of the name that `tune` gives it.
    let folder =
        with_plan("step = [{ name = 'a', kernel = 'affine.toml', parameters.factor = 2 }]");
    let tuned = report(&folder, "tune net.toml --device emu:sm_89 --dry-run");
    let entry = format!(
        "version = 1\n[schedule.{}.sm_89]\nsubgroups = 2",
        tuned["searches"][0]["kernel"].as_str().unwrap()
    );
    fs::write(folder.path().join("tilekiln.tuning.toml"), entry).unwrap();
    assert_eq!(report(&folder, "stats net.toml --gpu rtx4090")[0]["workgroup_lanes"], 64);
    assert_eq!(finish(&mut within(&folder, "check net.toml"), 0).1, "");
}

#[test]
fn state_is_carried_from_run_to_run() {
    let folder = with_plan(
        "outputs = ['sum', 'late']
state.before = { type = 'f32', shape = ['count', 4], from = 'sum' }
state.runs = { type = 'f32', shape = [1] }
step = [
    { name = 'sum', kernel = 'nn/add', inputs = { x = 'x', y = 'before' } },
    { name = 'late', kernel = 'affine.toml', inputs.x = 'before' },
    { name = 'counter', kernel = 'counter.toml', inputs.total = 'runs' },
]",
    );
    let counter = "version = 1
        tensor = [{ name = 'total', type = 'f32', shape = [1], output = true }]
        phase = [{ name = 'next', value = 'store(total + 1, total)' }]";
    fs::write(folder.path().join("counter.toml"), counter).unwrap();
    numpy(&folder, "np.save('in_x.npy', np.ones((2, 4), 'f4'))");
    for _ in 0..3 {
        finish(&mut within(&folder, "run net.toml --device cpu --in . --out . --state kept"), 0);
    }
    numpy(
        &folder,
        "assert [np.load(f'{n}.npy').mean() for n in ['out_sum', 'out_late', 'kept/state_runs']] == [3, 2, 3]",
    );
    finish(&mut within(&folder, "export net.toml --target sm_89 --out frame"), 0);
    let replay: Value =
        fs::read_to_string(folder.path().join("frame/replay.json")).unwrap().parse().unwrap();
    assert!(!replay["carried"].as_array().unwrap().is_empty());
}

#[test]
fn a_chain_of_convolutions_has_three_buffers_and_one_kernel() {
    let plan = "version = 1
        parameters = { height = 1080, width = 1920 }
        inputs = [{ name = 'x', type = 'f16', shape = ['height', 'width', 64] }]
        step = [{ name = 'body', kernel = 'nn/convolution', repeat = 34, parameters.prelu = true }]";
    let folder = folder(&[("net.toml", plan)]);
    let explained = report(&folder, "explain net.toml");
    assert_eq!(
        (&explained["peak_bytes"], &explained["kernels"]),
        (&(3 * 1080 * 1920 * 128).into(), &1.into())
    );
    finish(
        &mut within(&folder, "export net.toml --set height=27,width=48 --target sm_89 --out frame"),
        0,
    );
    let replay: Value =
        fs::read_to_string(folder.path().join("frame/replay.json")).unwrap().parse().unwrap();
    let tensors =
        replay["buffers"].as_array().unwrap().iter().filter(|it| it["bytes"] == 27 * 48 * 128);
    assert_eq!((tensors.count(), replay["kernels"].as_array().unwrap().len()), (3, 1));
}

#[test]
fn a_picture_goes_in_and_comes_out() {
    let plan = "version = 1
        parameters = { height = 2, width = 2 }
        inputs = [{ name = 'x', type = 'f16', shape = [1, 'height', 'width', 3] }]
        [[step]]
        name = 'larger'
        kernel = 'nn/resize'
        parameters.filter = 'nearest'
        scalars = { to_height = '2 * height', to_width = '2 * width' }";
    let bytes = "nn/activation@element=u8,channels=3";
    let copy = "version = 1\ninputs = ['x']\nstep = [{ name = 'copy', kernel = 'nn/crop', parameters.element = 'u8', \
                scalars = { to_height = 2, to_width = 2 } }]";
    let folder = folder(&[("net.toml", plan), ("middle.toml", copy)]);
    let photograph = format!("{ROOT}/src/pictures/tests/samples/exif6.png");
    let run = |arguments: &str| within(&folder, &format!("run --device cpu {arguments}"));
    finish(&mut run(&format!("net.toml --in {photograph} --out twice.png")), 0);
    finish(&mut run(&format!("net.toml --in {photograph} --out first")), 0);
    finish(&mut run("net.toml --in twice.png --out second"), 0);
    finish(&mut run("middle.toml --in twice.png --out middle.jpg"), 0);
    numpy(
        &folder,
        "first, second = (np.load(f'{n}/out_larger.out.npy') for n in ['first', 'second'])
assert len(np.unique(first)) > 20 and 0.5 < first.max() <= 1 and np.array_equal(second[:, ::2, ::2], first)",
    );
    fails(&mut run(&format!("{bytes} --out no.png")), 1, "but a picture is");
    fails(&mut run("rr --out no.png"), 1, "can hold one output");
    fails(
        &mut run(&format!("{ROOT}/examples/resnet/resnet18.toml --in twice.png")),
        1,
        "give them with --weights",
    );
    assert!(!folder.path().join("no.png").exists());
}

#[test]
fn an_entry_that_an_embedding_lacks_is_nan() {
    let folder = folder(&[]);
    numpy(
        &folder,
        "np.save('in_x.npy', np.array([0, 100, 99, -1], 'i4')); np.save('in_weight.npy', np.ones((100, 32), 'f4'))",
    );
    finish(&mut within(&folder, "run nn/embedding --device cpu --in . --out ."), 0);
    numpy(&folder, "assert np.isnan(np.load('out_out.npy')).mean(1).tolist() == [0, 1, 0, 1]");
}

#[test]
fn classes_are_named() {
    let folder = with_plan("step = [{ name = 'top', kernel = 'nn/top_k', parameters.k = 2 }]");
    numpy(
        &folder,
        r#"np.save('in_x.npy', np.array([[0, 3, 1, 2]], 'f4'))
open('names.txt', 'wb').write(b'\xef\xbb\xbfant\r\nbee\r\ncat\r\ndog\r\n')
open('config.json', 'w').write('{"id2label": {"1": "bee", "3": "dog"}, "other": 1}')"#,
    );
    for file in ["names.txt", "config.json"] {
        let (out, _) = finish(
            &mut within(&folder, &format!("run net.toml --device cpu --in . --labels {file}")),
            0,
        );
        assert!(out.contains("  1  bee\n  3  dog\ntop.probabilities: 0.6439, 0.2369"), "{out}");
    }
}

#[test]
fn mistakes_and_excesses_are_refused() {
    let step = |keys: &str| format!("step = [{{ name = 'a', {keys} }}]\n");
    let affine = |keys: &str| step(&format!("kernel = 'affine.toml', {keys}"));
    let chain = |count: usize, each: usize| {
        let steps = |n| {
            String::from_iter(
                (0..each).map(|i| format!("{{ name = 's{i}', group = 'g{}' }},", n + 1)),
            )
        };
        let groups =
            String::from_iter((0..count).map(|n| format!("group.g{n}.step = [{}]\n", steps(n))));
        format!("{}{groups}group.g{count}.{}", step("group = 'g0'"), affine("repeat = 1"))
    };
    for (rest, words) in [
        (affine("repeat = 1e12"), "too many steps"),
        (
            step("group = 'g', repeat = 1000") + "group.g." + &affine("repeat = 1000"),
            "too many steps",
        ),
        (chain(12, 10), "too many steps"),
        (chain(40, 1), "nested too deeply"),
        (
            step("group = 'g'")
                + "group.g."
                + &step("group = 'h'")
                + "group.h."
                + &step("group = 'g'"),
            "break g -> h -> g",
        ),
        (step("group = 'blok'") + "group.block." + &affine("repeat = 1"), "did you mean `block`?"),
        (
            step("kernel = 'block'") + "group.block." + &affine("repeat = 1"),
            "write `group = \"block\"`",
        ),
        (affine("repeat = 1.5"), "repeats 1.5 times"),
        (affine("when = false"), "is an input of the plan"),
        (affine("parameters.facter = 2"), "did you mean `factor`?"),
        (affine("parameters.factor = 'cuont'"), "did you mean `count`?"),
        (affine("parameters.count = 2"), "`count` is a scalar"),
        (affine("inputs.x = 'reshape(x, [5, -1])'"), "`x` is f32 [3, 4]"),
        (affine("prefix = 'a{index'"), "never closed"),
        (step("kernel = 'nn/lineer'"), "did you mean `nn/linear`?"),
        (step("kernel = 'nn/linear', weights.wieght = 'w'"), "did you mean `weight`?"),
        (step("kernel = 'linear', parameters.outputs = 2"), "such as `nn/linear`"),
        (step("kernel = 'nn/max_pool'"), "write `reshape(x, [...])`"),
        (step("kernel = 'nn/self_attention'"), "(for the step `a`, at net.toml:4:"),
        (step("kernel = 'nn/embedding'"), "`entries` is not set"),
        (step("kernel = 'nn/activation', parameters.activation = 'SiLU'"), "the operation `silu`"),
        (step("kernel = 'nn/group_norm', parameters.groups = 3"), "`channels` is 4; `groups` is 3"),
        (
            step(
                "kernel = 'nn/add', inputs = { x = 'reshape(x, [2, 3, 2])', y = 'reshape(x, [3, 2, 2])' }",
            ),
            "starts with the extents [3, 2], but the step's first input with [2, 3]",
        ),
        (affine("repeat = 1") + "state.s = { type = 'f32', shape = [1] }", "never changes"),
    ] {
        fails(&mut within(&with_plan(&rest), "check net.toml"), 1, words);
    }
}

#[test]
fn a_sum_runs_over_nested_repeats() {
    let case = fs::read_to_string(format!("{ROOT}/tests/cases/nested_sum.toml")).unwrap();
    let between = "name = 'each'\nrepeat = 'i'\ninitial = 0\nvalue = 'each * 2 + sum'\n[[phase]]\nname = \"result\"";
    let both = case.replace("name = \"result\"", between);
    let folder = folder(&[
        ("whole.toml", &case),
        ("both.toml", &both),
        ("each.toml", &both.replace("value = \"sum\"", "value = 'each'")),
    ]);
    numpy(&folder, "np.save('in_x.npy', np.arange(48, dtype='f4').reshape(3, 2, 8))");
    for name in ["whole", "each"] {
        finish(
            &mut within(
                &folder,
                &format!("run {name}.toml --device emu:sm_89 --in . --out {name}"),
            ),
            0,
        );
    }
    numpy(
        &folder,
        "x = np.load('in_x.npy').sum(1)
assert np.array_equal(np.load('whole/out_out.npy'), x.sum(0))
assert np.array_equal(np.load('each/out_out.npy'), 4 * x[0] + 2 * x[1] + x[2])",
    );
    fails(
        &mut within(&folder, "check both.toml"),
        1,
        "read between its repeats, and also after them",
    );
}
