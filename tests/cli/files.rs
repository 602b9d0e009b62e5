//! Files in and out. NumPy writes the inputs and reads the outputs.

#![allow(unsafe_code)]

use super::{fails, finish, numpy, tilekiln};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// A 2×3 and a 3×4 matrix, the second in Fortran order.
fn matrices() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    numpy(
        &folder,
        "np.save('in_a.npy', np.arange(6, dtype='f2').reshape(2, 3))\n\
         np.save('in_b.npy', np.arange(12, dtype='f2').reshape(4, 3).T)",
    );
    folder
}

fn run(folder: &TempDir) -> Command {
    let mut command = tilekiln("run matmul_f16 --device cpu --in . --out result");
    command.current_dir(folder);
    command
}

#[test]
fn run_takes_its_sizes_from_the_files() {
    let folder = matrices();
    assert!(finish(&mut run(&folder), 0).0.contains("k=3,m=2,n=4"));
    numpy(
        &folder,
        "c = np.load('result/out_c.npy')\n\
         assert c.dtype == 'f2' and c.tolist() == [[5, 14, 23, 32], [14, 50, 86, 122]], c",
    );
    assert_eq!(fs::read_dir(folder.path().join("result")).unwrap().count(), 1);
}

#[test]
fn wrong_files_are_named_and_nothing_is_written() {
    let folder = matrices();
    fails(
        run(&folder).args(["--set", "k=2"]),
        1,
        "its shape is [2, 3], but the kernel takes [2, 2]",
    );
    for (array, words) in [
        ("np.zeros((3, 4), 'f4')", "its type is float32, but the kernel takes float16"),
        ("np.zeros((5, 4), 'f2')", "its shape is [5, 4], but the kernel takes [3, 4]"),
        ("np.zeros(12, 'f2')", "must have 2 axes"),
        ("np.array(['a', 'b'])", "not an array of numbers"),
    ] {
        numpy(&folder, &format!("np.save('in_b.npy', {array})"));
        fails(&mut run(&folder), 1, words);
    }
    let (a, b) =
        (fs::read(folder.path().join("in_a.npy")).unwrap(), folder.path().join("in_b.npy"));
    for (length, words) in [(a.len() - 1, "11 bytes of data"), (20, "in_b.npy: this is not a .npy")]
    {
        fs::write(&b, &a[..length]).unwrap();
        fails(&mut run(&folder), 1, words);
    }
    fs::remove_file(b).unwrap();
    fails(&mut run(&folder), 1, "in_b.npy");
    assert!(!folder.path().join("result").exists());
}

#[test]
fn arrays_of_ml_dtypes_are_read_as_the_kernels_type_of_their_size() {
    let widen = |from: &str| {
        format!(
            "version = 1
            tensor = [
                {{ name = 'x', type = '{from}', shape = [4, 4] }},
                {{ name = 'out', type = 'f32', shape = [4, 4], output = true }},
            ]
            phase = [{{ name = 'wide', value = 'f32(x)', epilogue = ['store(out)'] }}]"
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let run = |from: &str| {
        fs::write(folder.path().join("widen.toml"), widen(from)).unwrap();
        super::within(&folder, "run widen.toml --device cpu --in . --out .")
    };
    fs::write(folder.path().join("in_x.npy"), include_bytes!("cases/ml_dtypes_e4m3.npy")).unwrap();
    finish(&mut run("e4m3"), 0);
    fails(&mut run("bf16"), 1, "its type is raw bytes");
    numpy(
        &folder,
        "assert (np.load('out_out.npy') == 1).all()
np.save('in_x.npy', np.full((4, 4), 0x4040, 'u2').view('V2'))",
    );
    finish(&mut run("bf16"), 0);
    numpy(&folder, "assert (np.load('out_out.npy') == 3).all()");
    fails(&mut run("f16"), 1, "such as ml_dtypes' bfloat16, but the kernel takes float16");
}

#[test]
fn an_output_that_cannot_be_written_is_an_error() {
    let folder = matrices();
    fs::write(folder.path().join("result"), "mine").unwrap();
    fails(&mut run(&folder), 1, "cannot write result/out_c.npy");
    assert_eq!(fs::read_to_string(folder.path().join("result")).unwrap(), "mine");
}

#[test]
fn build_writes_what_the_runtime_opens() {
    let folder = tempfile::tempdir().unwrap();
    let mut build = tilekiln("build mlp_64 --target spirv-portable,sm_80 --out made");
    let (listed, _) = finish(build.current_dir(&folder), 0);
    let expected =
        ["made/spirv-portable/mlp_64.spv", "made/sm_80/mlp_64.ptx", "made/manifest.json"];
    assert_eq!(listed.lines().collect::<Vec<_>>(), expected);
    // SAFETY: our compiler wrote these binaries.
    let library = unsafe { tilekiln_runtime::Library::open(folder.path().join("made")) }.unwrap();
    let binary = library.program("mlp_64").unwrap().binary("sm_80", Default::default()).unwrap();
    assert_eq!(binary.bytes, super::text("emit mlp_64 --target sm_80").as_bytes());
}
