//! `tilekiln nr` and `tilekiln bench nr`, as a user meets them.

use super::folder::{Folder, SMALL};
use std::fs;
use std::sync::mpsc;
use std::time::Duration;

#[test]
fn the_test_card_needs_no_input_and_a_dump_replays() {
    let folder = Folder::made_by("");
    let text = folder.run(&format!("nr {SMALL} -o card.png --dump dump --noise-seed 5"), 0);
    assert!(text.contains("a test, not an enhancement"), "{text}");
    // With another seed, only the dump's features can give the same picture.
    folder.run(&format!("nr {SMALL} -o again.npy --replay dump"), 0);
    folder.python(
        "import os; assert len(os.listdir('dump')) == 2 * 71 + 6 + 6 + 1
assert (np.load('again.npy') == np.load('dump/output.npy')).all()
card = nr.synth_frame((64, 64)).astype('f2').astype('f4')
features = nr.make_features(card, card, (64, 64), 5, nr.Controls())
assert (np.load('dump/block00.in.npy')[..., 3:] == features[..., 3:]).all()
output = nr.compose(card, np.load('dump/block70.out.npy'), card, np.zeros((1, 1, 1)), 0.75)
assert (output == np.load('again.npy')).all()",
    );
    let file = std::io::Cursor::new(fs::read(folder.path("card.png")).unwrap());
    let mut pixels = vec![0; 64 * 64 * 3];
    png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
    fs::write(folder.path("pixels"), pixels).unwrap();
    folder.python(
        "bytes = np.floor(255 * np.load('again.npy').astype('f8') + 0.5)
assert (np.fromfile('pixels', 'u1') == bytes.ravel()).all()",
    );
}

#[test]
fn a_numbered_sequence_has_history_controls_and_alpha() {
    let folder = Folder::made_by(
        "for n in (7, 8):
    np.save(f'in{n:03}', np.dstack([nr.synth_frame((50, 37), n), np.full((37, 50), n / 8)]))
np.save('motion008', np.full((3, 4, 2), 0.25, 'f2'))",
    );
    let controls = "--style 2 --tone 0.5 --structure -0.25 --auto-mask --skin 0.75 --noise-seed 3";
    let motion = "--motion motion%03d.npy --motion-scale -8,4";
    folder.run(&format!("nr in%03d.npy -o out/%d.npy {SMALL} {controls} {motion} --dump dump"), 0);
    folder.python(
        "first, second = np.load('out/7.npy'), np.load('out/8.npy')
assert (first[..., 3] == 7 / 8).all() and (second[..., 3] == 1).all()
card = nr.synth_frame((50, 37), 8).astype('f2').astype('f4')
previous, seen = nr.reproject(first[..., :3], np.array([-2, 1]))
previous = np.where(seen, previous, card)
features = nr.make_features(card, previous, (64, 64), 4, nr.Controls(2, 0.5, -0.25, 0.75, True))
found = np.load('dump/block00.in.npy')
assert (found[..., 3:] == features[..., 3:]).all() and abs(found - features).max() < 0.005
output = nr.compose(card, np.load('dump/block70.out.npy'), previous, seen, 0.75)
assert abs(output - second[..., :3]).max() <= 2**-11",
    );
}

#[test]
fn a_refused_run_changes_nothing() {
    let folder = Folder::made_by(
        "for name, shape in dict(a=(40, 40, 3), b=(41, 40, 3), small=(32, 40, 3), alpha=(40, 40, 4),
        wide=(33, 16385), n1=(40, 40, 3), n3=(40, 40, 3)).items(): np.save(name, np.zeros(shape, 'u1'))
np.save('bright', np.full((40, 40, 3), 2.0))
open('text.png', 'w').write('text'); open('weights', 'w').write('DLSSNRW1')
import os; os.mkdir('dump'); np.save('dump/block00.in', np.zeros((1, 1, 16), 'f2'))",
    );
    let before = folder.contents();
    for (arguments, words) in [
        ("small.npy -o o.png", "small.npy: the frame is 40x32; each side must be at least 33"),
        ("wide.npy -o o.png", "the limit is 16384 pixels"),
        ("--size 9000x9000 -o o.png", "the limit is 16384 pixels"),
        ("a.npy --field 32x32 -o o.png", "must hold the 40x40 frame"),
        ("bright.npy -o o.png", "add --tone-map"),
        ("text.png -o o.png", "text.png: this is not a PNG"),
        ("a.npy -o o.tiff", "ends in .png"),
        ("alpha.npy -o o.jpg", "lose the picture's alpha"),
        ("a.npy -o new/../a.npy", "is an input"),
        ("a.npy n1.npy -o .", "is an input"),
        ("a.npy -o b.npy/o.png", "below a file"),
        ("a.npy b.npy -o o%d.png", "frame 1 is 40x41"),
        ("a.npy n1.npy -o o.png", "a sequence needs a folder"),
        ("n%d.npy -o out", "n2.npy is missing"),
        ("a.npy n1.npy -o out --motion b.npy", "motion is [height, width, 2]"),
        ("n3.npy n1.npy -o out", "n3.npy is listed before n1.npy"),
        ("a.npy -o o.png --tone nan", "`tone` is NaN"),
        ("a.npy -o o.png --replay dump --dump dump", "is an input"),
        ("a.npy -o o.png --numerics vendor --device sim:sm_89", "only the `cpu` device has"),
        ("a.npy -o new/o.png --field 48x48 --device cpu --replay dump", "its shape is [1, 1, 16]"),
    ] {
        let text = folder.run(&format!("nr --synthetic 1 {arguments}"), 1);
        assert!(text.starts_with("error: ") && text.contains(words), "{arguments}: {text}");
    }
    assert!(folder.run("nr a.npy -o o.png --weights weights", 1).contains("`block0.layer0.layer`"));
    assert!(folder.run("nr a.npy -o o.png", 2).contains("--weights"));
    assert!(folder.contents() == before);
}

#[test]
#[cfg(unix)]
fn a_run_that_is_killed_leaves_nothing() {
    let folder = Folder::made_by(
        "import os; os.mkdir('dump'); os.mkfifo('dump/block01.in.npy')
np.save('dump/block00.in', np.zeros((64, 64, 16), 'f2'))",
    );
    let arguments = format!("nr --frames 2 -o %d.png --replay dump --dump new {SMALL}");
    let mut child = folder.command(&arguments).spawn().unwrap();
    // Opening the pipe waits until the first frame and block 0 of the second are done.
    let (pipe, (opened, wait)) = (folder.path("dump/block01.in.npy"), mpsc::channel());
    std::thread::spawn(move || opened.send(fs::File::options().write(true).open(pipe)));
    let pipe = wait.recv_timeout(Duration::from_secs(600));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(pipe.is_ok());
    assert_eq!(folder.contents(), [("dump".into(), None)]);
}

#[test]
fn bench_times_each_kernel_and_the_frame() {
    let arguments = "bench nr --size 33x33 --field 48x48 --device cpu --runs 1 --forms wide --json";
    let text = Folder::made_by("").run(arguments, 0);
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    let kernels = report["kernels"].as_array().unwrap();
    let launches =
        |name: &str| &kernels.iter().find(|it| it["kernel"] == name).unwrap()["launches"];
    assert_eq!([launches("k_reproject"), launches("k_qkv_attn")], [1, 16]);
    let sum: f64 = kernels.iter().map(|it| it["median_seconds"].as_f64().unwrap()).sum();
    assert!((sum / report["median_seconds"].as_f64().unwrap() - 1.0).abs() < 1e-6);
}

#[test]
fn vendor_numerics_add_as_the_oracles_tensor_cores() {
    let folder = Folder::made_by(
        "import os; random = np.random.default_rng(1)
for kind in ('e4m3', 'f16'):
    os.mkdir(kind)
    for name, shape in (('a', (19, 100)), ('b', (100, 37))):
        x = (random.normal(size=shape) * 2.0 ** random.integers(-16, 5, shape)).astype('f2')
        x[3] = 0
        np.save(f'{kind}/in_{name}', x if kind == 'f16' else nr.codes(x))",
    );
    for kind in ["e4m3", "f16"] {
        folder.run(&format!("run matmul_{kind} --in {kind} --out {kind} --numerics vendor"), 0);
    }
    folder.python(
        "for kind in ('e4m3', 'f16'):
    a, b = (np.load(f'{kind}/in_{name}.npy') for name in 'ab')
    a, b = (a, b) if kind == 'f16' else (nr.E4M3[a], nr.E4M3[b])
    found = np.load(f'{kind}/out_c.npy')
    assert found.tobytes() == nr.dot('tc', a, b, wide=kind == 'f16').tobytes(), kind
    assert (found != nr.dot('serial', a, b)).any()",
    );
}
