//! An option that would have no effect is a usage error.

use super::folder::Folder;
use std::fs;

#[track_caller]
fn assert_refused(folder: &Folder, command: &str, rows: &[(&str, &str)]) {
    let before = folder.contents();
    for (arguments, words) in rows {
        let text = folder.run(&format!("{command} {arguments}"), 2);
        assert!(text.starts_with("error: ") && text.contains(words), "{arguments}: {text}");
    }
    assert!(folder.contents() == before);
}

#[test]
fn of_nr() {
    let folder = Folder::made_by(
        "for name in ('f1', 'f2', 'f3'): np.save(name, np.zeros((40, 40, 3), 'u1'))
import os; np.save('m', np.zeros((1, 1, 2))); os.mkdir('dump'); np.save('dump/block00.in', 0)",
    );
    fs::write(folder.path("a.exr"), include_bytes!("../../src/pictures/tests/samples/grey.exr"))
        .unwrap();
    // The device is opened last, so an error about it means that the options were taken.
    let command = "nr --synthetic 1 --device none -o out";
    let rows = [
        ("f1.npy --skin 0.5", "--auto-mask"),
        ("f1.npy --exposure 2", "--exposure has no effect"),
        ("a.exr --tone-map", "--tone-map has no effect"),
        ("f1.npy --motion m.npy", "--motion has no effect"),
        ("--motion-scale 2,2", "--motion-scale has no effect"),
        ("f1.npy --reset 1", "--reset has no effect"),
        ("f1.npy --no-history", "--no-history has no effect"),
        ("f1.npy f2.npy --motion-scale 2,2", "without --motion"),
        ("--frames 2 --no-history --motion-scale 2,2", "where no frame has history"),
        ("f1.npy f2.npy --reset 2 --motion m.npy", "where no frame has history"),
        ("f1.npy f2.npy --reset 1", "no effect on frame 1"),
        ("f%d.npy --reset 2,4", "no effect on frame 4; the frames are 1 to 3"),
        ("f%d.npy --frames 2", "--frames has no effect"),
        ("f1.npy --size 40x40", "--size"),
        ("--replay dump --noise-seed 5", "--noise-seed has no effect"),
        ("--replay dump --frames 2 --no-history --tone 2", "--tone has no effect"),
    ];
    assert_refused(&folder, command, &rows);
    for arguments in [
        "f1.npy --skin 0.5 --auto-mask --tone-map --exposure 2",
        "a.exr --exposure 2",
        "--frames 2 --motion-scale 2,2 --replay dump --tone 2",
        "f%d.npy --reset 2 --motion m.npy --motion-scale 2,2",
        "f%d.npy --no-history --replay dump --tone 2",
    ] {
        assert!(folder.run(&format!("{command} {arguments}"), 1).contains("`none`"), "{arguments}");
    }
}

#[test]
fn of_export_nr() {
    let rows = [
        ("--skin 0.5", "--auto-mask"),
        ("--exposure 2", "without --tone-map"),
        ("--motion-scale 2,2", "without --motion-size"),
    ];
    let command = "export nr --size 40x40 --synthetic 1 --target sm_89 --out out";
    assert_refused(&Folder::made_by(""), command, &rows);
}

#[test]
fn of_bench() {
    let rows = [
        ("nr --size 33x33 --set m=4", "--set has no effect"),
        ("nr --size 33x33 --in .", "--in has no effect"),
        ("nr --size 33x33 --weights .", "--weights has no effect"),
        ("k_mean --size 33x33", "--size has no effect"),
        ("k_mean --geometry amd", "--geometry has no effect"),
        ("k_mean --field 48x48", "--field has no effect"),
        ("k_mean --forms all", "--forms has no effect"),
    ];
    assert_refused(&Folder::made_by(""), "bench --device none", &rows);
}

#[test]
fn of_commands_that_only_read() {
    let folder = Folder::made_by("");
    folder.run("build k_flag_set --target spirv-portable --out .", 0);
    let rows = [
        ("inspect . --all --json", "--json"),
        ("inspect . --numerics exact", "--numerics has no effect without --compare"),
        ("inspect . --numerics exact --compare", "states each binary's mode"),
        ("inspect . --tuning t.toml", "--tuning has no effect"),
        ("--tuning t.toml inspect .", "--tuning has no effect"),
        ("inspect . --entropy --limit 3", "--limit has no effect"),
        ("inspect spirv-portable/k_flag_set.spv --target sm_89", "--target has no effect"),
        ("driver-stats . spirv-portable --tuning t.toml", "--tuning has no effect"),
        ("completions bash --tuning t.toml", "--tuning has no effect"),
    ];
    assert_refused(&folder, "", &rows);
    assert!(folder.run("driver-stats . sm_1", 1).contains("there is no target `sm_1`"));
}
