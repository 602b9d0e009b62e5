//! What `tilekiln export` writes, and what it refuses.

use super::replay::{replay, same, with_replay};
use super::{ROOT, finish, numpy, tilekiln};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

pub fn small(folder: &Path, command: &str, options: &str) -> std::process::Command {
    let mut command = tilekiln(folder, command);
    command.arg(format!("{ROOT}/tests/hosts/small.toml")).args(options.split_whitespace());
    command
}

fn read(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("replay.json")).unwrap()).unwrap()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_plan_has_the_barriers_and_dispatches_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    finish(&mut small(folder.path(), "export", "--target spirv-rdna4 --out a/b"), 0);
    let replay = read(&folder.path().join("a/b"));
    assert_eq!([&replay["version"], &replay["api"]], [&json!(1), &json!("vulkan")]);
    assert_eq!(each(&replay["kernels"], "entry"), json!(["tiny", "sum"]));
    assert_eq!(each(&replay["launches"], "barrier"), json!([true, false, true, false, false]));
    let grids = json!([[2, 1, 1], [2, 1, 1], [2, 1, 1], [65535, 1, 1], [9, 1, 1]]);
    assert_eq!(each(&replay["launches"], "grid"), grids);
    assert_eq!(each(&replay["inputs"], "name"), json!(["x", "nothing"]));
    assert_eq!(each(&replay["outputs"], "extents"), json!([[19, 16], [19, 16], [65544]]));
    assert_eq!(replay["cleared"], json!([replay["outputs"][2]["buffer"]]));
    assert_eq!(replay["carried"], json!([]));
    let step = json!({"shape": [16, 16, 16], "operand": "f16", "accumulator": "f32"});
    assert!(replay["matrices"].as_array().unwrap().contains(&step), "{}", replay["matrices"]);
}

#[test]
fn every_target_exports_without_a_driver() {
    let folder = tempfile::tempdir().unwrap();
    for target in tilekiln_ir::Target::all() {
        let name = target.name;
        let mut command = small(folder.path(), "export", &format!("--target {name} --out {name}"));
        finish(command.env("TILEKILN_VULKAN_LOADER", "absent"), 0);
        let replay = read(&folder.path().join(name));
        assert_eq!(replay["target"], name);
        let file = replay["kernels"][0]["file"].as_str().unwrap();
        assert!(file.ends_with(target.family.extension()));
        assert!(fs::metadata(folder.path().join(name).join(file)).unwrap().len() > 100);
    }
}

#[test]
fn an_nr_frame_names_its_ports_and_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let options = "--size 1920x1080 --motion-size 960x540 --input-format rgba16f \
                   --output-format rgb10a2 --noise-seed 258 --synthetic 1 --target sm_89";
    let text = finish(&mut tilekiln(folder.path(), &format!("export nr {options} --out nr")), 0);
    assert!(text.contains("The weights are synthetic"), "{text}");
    let replay = read(&folder.path().join("nr"));
    let names = ["input", "controls", "seed", "exposure", "motion", "motion_scale", "has_previous"];
    assert_eq!(each(&replay["inputs"], "name"), json!(names));
    let sizes = json!([1920 * 1080 * 8, 12, 4, 4, 960 * 540 * 8, 8, 4]);
    assert_eq!(each(&replay["inputs"], "bytes"), sizes);
    assert_eq!(each(&replay["outputs"], "extents"), json!([[1080, 1920, 1]]));
    let buffer = |number: &Value| &replay["buffers"][number.as_u64().unwrap() as usize];
    let seed = buffer(&replay["inputs"][2]["buffer"])["file"].as_str().unwrap();
    assert_eq!(fs::read(folder.path().join("nr").join(seed)).unwrap()[..4], [2, 1, 0, 0]);
    // The result, in halves, is all that the next frame takes from this one.
    let [carried] = &replay["carried"].as_array().unwrap()[..] else { panic!("one is carried") };
    assert_eq!(buffer(carried), &json!({"bytes": 1920 * 1080 * 8, "file": null}));
}

#[test]
fn a_failed_export_leaves_nothing_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("empty")).unwrap();
    fs::create_dir_all(folder.path().join("full/own")).unwrap();
    fs::write(folder.path().join("file"), "mine").unwrap();
    for (arguments, status, words) in [
        ("rr --target sm_89 --out full", 1, "full is there already"),
        ("rr --target sm_89 --out file", 1, "file is there already"),
        ("rr --target sm_89 --out file/below", 1, "cannot write file/below"),
        ("rr --target sm_1 --out new", 1, "there is no target `sm_1`"),
        ("rr --target sm_89 --out new --numerics vendor", 1, "only the `cpu` device"),
        ("rr --target sm_89 --out new --set width=80", 1, "`ex` is 5"),
        ("rr --target sm_89 --out new --weights empty", 1, "in_enc0.weights.npy"),
        ("rr --target sm_89 --out new --size 64x64", 2, "--size"),
        ("dec1 --target sm_89 --out new", 1, "use `build`"),
        ("nr --target sm_89 --out new --size 64x64", 2, "--synthetic"),
        ("nr --target sm_89 --out new --size 8x8 --synthetic 1", 1, "8x8"),
        ("nr --target sm_89 --out new --size 64x64 --weights file", 1, "file"),
        (
            "nr --target sm_89 --out new --size 64x64 --synthetic 1 --tone-map --exposure 0",
            1,
            "exposure",
        ),
    ] {
        let text = finish(&mut tilekiln(folder.path(), &format!("export {arguments}")), status);
        assert!(text.starts_with("error: ") && text.contains(words), "{arguments}: {text}");
    }
    finish(&mut small(folder.path(), "export", "--target sm_89 --out empty"), 0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    assert!(
        folder.path().join("full/own").is_dir() && folder.path().join("empty/kernels").is_dir()
    );
    assert_eq!(fs::read(folder.path().join("file")).unwrap(), b"mine");
    #[cfg(unix)]
    for (real, out) in [("a", "a/."), ("b", "link/"), ("c", "link")] {
        let (real, link) = (folder.path().join(real), folder.path().join("link"));
        fs::create_dir(&real).unwrap();
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        finish(&mut small(folder.path(), "export", &format!("--target sm_89 --out {out}")), 0);
        assert!(real.join("replay.json").is_file() && real.read_dir().unwrap().count() == 3);
    }
}

#[test]
#[cfg(unix)]
fn an_export_that_was_killed_can_be_repeated() {
    use std::os::unix::process::ExitStatusExt;
    let folder = tempfile::tempdir().unwrap();
    let export = |out| small(folder.path(), "export", &format!("--target sm_89 --out {out}"));
    let names = |path: &str| {
        let entries = folder.path().join(path).read_dir().unwrap();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
        names.sort();
        names
    };
    // This also fills the cache, so that the first large file of a later run is the export's own.
    finish(&mut export("whole"), 0);
    fs::create_dir(folder.path().join("empty")).unwrap();
    for out in ["empty", "new"] {
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", r#"ulimit -c 0; ulimit -f 1; exec "$@""#, "sh"]).current_dir(&folder);
        let output = limited.arg(export(out).get_program()).args(export(out).get_args()).output();
        assert!(output.unwrap().status.signal().is_some());
        let left = [names("."), names("empty")].concat();
        assert!(left.iter().any(|name| name.to_string_lossy().starts_with(".tilekiln-")));
        assert!(!folder.path().join("new").exists());
        finish(&mut export(out), 0);
        assert_eq!(names(out), ["buffers", "kernels", "replay.json"]);
        assert_eq!(read(&folder.path().join(out)), read(&folder.path().join("whole")));
    }
    assert_eq!(names("."), ["empty", "new", "whole"]);
}

#[test]
fn steps_share_memory_unless_their_zeros_could_show() {
    let made = with_replay();
    let folder = made.path();
    let layer = |rows: &str| {
        format!(
            "version = 1
grid = [{{ name = 'rows', over = 'tiles({rows}, 8)' }}]
tensor = [{{ name = 'x', type = 'f32', shape = [24, 8] }},
          {{ name = 'out', type = 'f32', shape = [24, 8], output = true }}]
phase = [{{ name = 'y', value = 'x[rows] + 1.0', epilogue = ['store(out[rows])'] }}]"
        )
    };
    fs::write(folder.join("whole.toml"), layer("24")).unwrap();
    fs::write(folder.join("part.toml"), layer("16")).unwrap();
    let (mut plan, mut source) = ("version = 1\ninputs = ['x']\n".to_owned(), "x".to_owned());
    for number in 0..8 {
        let kernel = if number == 5 { "part" } else { "whole" };
        plan += &format!(
            "[[step]]\nname = 's{number}'\nkernel = '{kernel}.toml'\ninputs.x = '{source}'\n"
        );
        source = format!("s{number}.out");
    }
    fs::write(folder.join("chain.toml"), plan).unwrap();
    numpy(folder, "np.save('in_x.npy', np.arange(192, dtype='f4').reshape(24, 8))");
    finish(&mut tilekiln(folder, "export chain.toml --in . --target spirv-portable --out e"), 0);
    // The input, two that alternate and of which one ends as the output, and the one that is partly written.
    assert_eq!(read(&folder.join("e"))["buffers"].as_array().unwrap().len(), 4);
    finish(&mut replay(folder, "e next s7.out=found"), 0);
    finish(&mut tilekiln(folder, "run chain.toml --in . --device cpu --out ."), 0);
    same(folder, &[("found", "out_s7.out.npy")]);
    finish(&mut tilekiln(folder, "run chain.toml --in . --device cpu --out . --trace"), 0);
    numpy(
        folder,
        "x, out = np.load('in_x.npy'), np.fromfile('found', 'f4').reshape(24, 8)
assert (out[:16] == x[:16] + 8).all() and (out[16:] == 2).all()
assert (np.load('trace_s0.out.npy') == x + 1).all()",
    );
}
