//! `examples/replay`, against the program's own results.

use super::export::small;
use super::{ROOT, finish, numpy, tilekiln, validated};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A new folder with the built C program.
pub fn with_replay() -> TempDir {
    let path = |name| PathBuf::from(std::env::var_os(name).expect("`scripts/tools` sets it"));
    let (folder, loader) = (tempfile::tempdir().unwrap(), path("TILEKILN_VULKAN_LOADER"));
    let files = Path::new(ROOT).join("examples/replay").read_dir().unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o", "replay", "-I"]);
    cc.arg(path("TILEKILN_VULKAN_HEADERS"));
    cc.args(files.filter(|file| file.extension().is_some_and(|end| end == "c")));
    cc.arg(&loader).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(loader.parent().unwrap());
    finish(cc.current_dir(&folder), 0);
    folder
}

pub fn replay(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(folder.join("replay"));
    command.args(arguments.split_whitespace()).current_dir(folder);
    command
}

/// Each raw file has the bytes of the NumPy file, which are not all alike.
#[track_caller]
pub fn same(folder: &Path, pairs: &[(&str, &str)]) {
    let check = "want = np.load(npy)
    assert len(np.unique(want)) > 8 and open(raw, 'rb').read() == want.tobytes(), raw";
    numpy(folder, &format!("for raw, npy in {pairs:?}:\n    {check}"));
}

#[test]
fn a_small_plan_replays_bit_for_bit() {
    let made = with_replay();
    let folder = made.path();
    for target in ["spirv-lavapipe", "spirv-portable"] {
        let options = format!("--target {target} --set tokens=40 --seed 3");
        finish(&mut small(folder, "export", &format!("{options} --out {target}")), 0);
        finish(&mut small(folder, "run", &format!("{options} --device vulkan --out run")), 0);
        std::fs::write(folder.join("zeros"), [0; 40 * 32]).unwrap();
        let frames =
            "after.out=after beside.out=beside next x=zeros sum.total=sum after.out=second";
        validated(&mut replay(folder, &format!("{target} {frames}")));
        // The sum is that of a second frame.
        let pairs = [
            ("after", "run/out_after.out.npy"),
            ("beside", "run/out_beside.out.npy"),
            ("sum", "run/out_sum.total.npy"),
        ];
        same(folder, &pairs);
        numpy(folder, "assert (np.fromfile('second', 'f2') == np.zeros(640)).all()");
    }

    for target in ["spirv-rdna3", "sm_89"] {
        finish(&mut small(folder, "export", &format!("--target {target} --out {target}")), 0);
    }
    std::fs::write(folder.join("replay.json"), "{\"version\": [1, ").unwrap();
    let widen = "import json; path = 'spirv-lavapipe/replay.json'; all = json.load(open(path))
all['matrices'][0]['shape'][2] = 64; json.dump(all, open(path, 'w'))";
    numpy(folder, widen);
    for (arguments, words) in [
        ("spirv-rdna3", "lacks shaderDenormPreserveFloat16"),
        ("spirv-lavapipe", "lacks those matrix shapes"),
        ("sm_89", "the export is for sm_89"),
        ("spirv-portable y=zeros", "`y=zeros` is not NAME=FILE"),
        ("spirv-portable x=sum", "sum has 262176 bytes, not 1280"),
        (".", "malformed at byte 16"),
        ("absent", "cannot read absent/replay.json"),
    ] {
        let text = finish(&mut replay(folder, arguments), 1);
        assert!(text.contains(words), "{arguments}: {text}");
    }
}

#[test]
#[ignore = "lavapipe is slow to compile the layers"]
fn the_rr_plan_replays_bit_for_bit() {
    let made = with_replay();
    let (folder, options) = (made.path(), "rr --target spirv-lavapipe --set width=96,frame=1");
    finish(&mut tilekiln(folder, &format!("export {options} --out rr")), 0);
    finish(&mut tilekiln(folder, &format!("run {options} --device vulkan --out .")), 0);
    validated(&mut replay(folder, "rr dec0.surface112=a dec0.codes=b dec0.surface144=c"));
    let pairs = [
        ("a", "out_dec0.surface112.npy"),
        ("b", "out_dec0.codes.npy"),
        ("c", "out_dec0.surface144.npy"),
    ];
    same(folder, &pairs);
}

#[test]
#[ignore = "lavapipe is slow to compile the network"]
fn two_nr_frames_replay_bit_for_bit() {
    let made = with_replay();
    let folder = made.path();
    numpy(
        folder,
        "r = np.random.default_rng(1)
for name in 'ab':
    picture = r.integers(0, 256, (33, 33, 4), 'u1')
    np.save(f'{name}.npy', picture); picture.tofile(name)
motion = r.uniform(-2, 2, (3, 5, 2)).astype('f4')
np.save('motion.npy', motion); motion.tofile('motion')
np.uint32(1).tofile('one'); np.uint32(8).tofile('eight')",
    );
    let options =
        "--target spirv-lavapipe --synthetic 2 --tone 0.5 --noise-seed 7 --motion-scale 2,1";
    let export =
        format!("export nr {options} --size 33x33 --motion-size 5x3 --output-format rgba16f");
    finish(&mut tilekiln(folder, &format!("{export} --out nr")), 0);
    let run = format!("nr a.npy b.npy {options} --motion motion.npy --device vulkan -o out%d.npy");
    finish(&mut tilekiln(folder, &run), 0);
    let second = "input=b motion=motion has_previous=one seed=eight output=second";
    validated(&mut replay(folder, &format!("nr input=a output=first next {second}")));
    same(folder, &[("first", "out0.npy"), ("second", "out1.npy")]);
}
