//! The program, from a photograph to its files. It needs the tools of `scripts/tools`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A device, and the target to ask it for.
type Place = (&'static str, Option<&'static str>);

const CPU: Place = ("cpu", None);
const MATRICES: Place = ("vulkan", Some("spirv-lavapipe"));
const PORTABLE: Place = ("vulkan", Some("spirv-portable"));
const EMULATED: [Place; 2] = [("emu:gfx1201", Some("gfx1201")), ("emu:sm_89", Some("sm_89"))];
/// Its 82 tokens end raggedly in every kernel, and take attention two steps.
const SMALL: &str = "126";

/// One block of seeded weights, a picture, and NumPy's answer.
static SYNTHETIC: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = new_folder("synthetic");
    printed(script("python3", "synthetic.py").arg(&folder).arg(SMALL));
    folder
});

fn new_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dinov2").join(name);
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn script(python: &str, name: &str) -> Command {
    let mut command = Command::new(python);
    command.arg(format!("{}/tests/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}

fn dinov2(photograph: &Path, model: &Path, out: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dinov2"));
    command.arg(photograph).arg("--model").arg(model).arg("--out").arg(out);
    command
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the program, and holds its result to a cosine similarity of 0.999 and this relative error.
fn check([photograph, model, answer]: [&Path; 3], size: &str, place: Place, most_error: f64) {
    let (out, (device, target)) = (tempfile::tempdir().unwrap(), place);
    let mut command = dinov2(photograph, model, out.path());
    command.args(["--size", size, "--device", device]);
    let report = printed(command.args(target.map(|name| format!("--target={name}"))));
    assert!(report.contains(target.unwrap_or(device)), "{report}");
    let figures = printed(script("python3", "compare.py").arg(out.path()).arg(answer));
    let figures: Vec<f64> = figures.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let [embedding, patch, error] = figures[..] else { panic!("{figures:?}") };
    let line = format!(
        "{} at {size} on {place:?}: embedding {embedding:.7}, worst patch {patch:.6}, error {error:.1e}",
        photograph.file_name().unwrap().display()
    );
    println!("{line}");
    assert!(embedding >= 0.999 && patch >= 0.999 && error <= most_error, "{line}");
}

#[test]
fn a_synthetic_block_agrees_with_numpy() {
    for place in [CPU, MATRICES, PORTABLE].into_iter().chain(EMULATED) {
        check([&SYNTHETIC.join("photograph.png"), &SYNTHETIC, &SYNTHETIC], SMALL, place, 0.001);
    }
}

/// Compares with `transformers` on photographs from scikit-image.
fn check_real(photographs: &[&str], size: &str, blocks: &str, places: &[Place], most_error: f64) {
    let python = std::env::var("TILEKILN_TRANSFORMERS");
    let python = python.expect("run `TILEKILN_LONG=1 source scripts/tools` first");
    let find = ["-c", "import skimage.data; print(skimage.data.data_dir)"];
    let data = PathBuf::from(printed(Command::new("python3").args(find)).trim());
    let folder = new_folder(&format!("real-{size}-{blocks}"));
    let paths = photographs.iter().map(|name| data.join(name));
    printed(script(&python, "library.py").arg(&folder).args([size, blocks]).args(paths));
    for (name, &place) in photographs.iter().flat_map(|it| places.iter().map(move |at| (it, at))) {
        check([&data.join(name), &folder, &folder.join(name)], size, place, most_error);
    }
}

#[test]
#[ignore = "long"]
fn the_real_model_agrees_with_transformers() {
    let photographs = ["astronaut.png", "chelsea.png", "coffee.png"];
    check_real(&photographs, "224", "12", &[CPU, MATRICES, PORTABLE], 0.005);
}

/// The first is enlarged, and the second is grey. Two JPEG decoders differ in their last bits.
#[test]
#[ignore = "long"]
fn other_sizes_and_kinds_of_picture_agree_with_transformers() {
    check_real(&["chelsea.png"], "518", "12", &[CPU], 0.005);
    check_real(&["camera.png", "rocket.jpg"], "182", "12", &[CPU], 0.02);
}

#[test]
#[ignore = "long"]
fn a_real_block_agrees_with_transformers_in_the_emulator() {
    check_real(&["astronaut.png"], "224", "1", &EMULATED, 0.002);
}

#[test]
fn bad_input_is_explained_and_nothing_is_written() {
    let folder = new_folder("bad");
    let out = folder.join("out");
    let [photograph, model] = ["photograph.png", "model.safetensors"].map(|it| SYNTHETIC.join(it));
    let refused = |command: &mut Command, words: &str| {
        let output = command.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{message}");
        assert!(message.contains(words) && !out.exists(), "{message} lacks {words}");
    };
    let file = |bytes: &[u8]| {
        fs::write(folder.join("file"), bytes).unwrap();
        folder.join("file")
    };

    let whole = fs::read(&photograph).unwrap();
    refused(&mut dinov2(&folder.join("none.png"), &model, &out), "cannot read the photograph");
    refused(&mut dinov2(&file(b"GIF89a"), &model, &out), "neither a PNG nor a JPEG");
    refused(&mut dinov2(&file(&whole[..999]), &model, &out), "cannot decode this PNG");
    refused(&mut dinov2(&file(b"\xff\xd8\xff"), &model, &out), "cannot decode this JPEG");
    let mut huge = Vec::new();
    png::Encoder::new(&mut huge, 90_000, 90_000).write_header().unwrap();
    refused(&mut dinov2(&file(&huge), &model, &out), "90000×90000 pixels");
    fs::write(folder.join("patches.png"), &whole).unwrap();
    refused(&mut dinov2(&folder.join("patches.png"), &model, &folder), "replace the photograph");

    refused(dinov2(&photograph, &model, &out).args(["--size", "225"]), "multiple of 14");
    refused(dinov2(&photograph, &model, &out).args(["--device", "gpu"]), "vulkan[:N]");
    refused(dinov2(&photograph, &model, &out).args(["--device", "emu:sm_75"]), "sm_75");
    let small = ["--size", "14", "--device", "cpu"];
    refused(dinov2(&photograph, &model, &file(b"")).args(small), "cannot write into the folder");

    refused(&mut dinov2(&photograph, &folder, &out), "how to fetch it");
    let whole = fs::read(&model).unwrap();
    let changed = |from: &str, to: &str| {
        let at = whole.windows(from.len()).position(|it| it == from.as_bytes()).unwrap();
        [&whole[..at], to.as_bytes(), &whole[at + from.len()..]].concat()
    };
    let mut tensors = safetensors::SafeTensors::deserialize(&whole).unwrap().tensors();
    tensors.push(("embeddings.register_tokens".into(), tensors[0].1.clone()));
    for (bytes, words) in [
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "git lfs pull"),
        (whole[..whole.len() - 1].to_vec(), "not a whole safetensors file"),
        (changed("[1, 1, 384]", "[1, 2, 192]"), "[1, 2, 192], and not [1, 1, 384]"),
        (changed("fc2.bias", "fc3.bias"), "no tensor `encoder.layer.0.mlp.fc2.bias`"),
        (changed("F32", "I32"), "holds I32"),
        ([&whole[..whole.len() - 4], &f32::NAN.to_le_bytes()].concat(), "lambda1` holds NaN"),
        (safetensors::serialize(tensors, &None).unwrap(), "`embeddings.register_tokens`"),
    ] {
        refused(&mut dinov2(&photograph, &file(&bytes), &out), words);
    }
}
