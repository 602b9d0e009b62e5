//! `cargo build` of a user's crate, which is `tests/user` in a folder of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::SystemTime;
use std::{fs, io};
use tilekiln_driver::Tuning;

const DRIVER: &str = env!("CARGO_MANIFEST_DIR");

/// Other crates are built as in this workspace, so that its target folder already holds them. Ours
/// and inkwell are unoptimised as a user's are, which leaves the most LLVM functions to link.
const PROFILES: &str = r#"
[profile.dev]
debug = false
build-override.opt-level = 0
package."*".opt-level = 1
package.inkwell.opt-level = 0
package.serde_derive.opt-level = 0
package.syn.opt-level = 0
"#;

struct Package(PathBuf);

impl Package {
    fn create() -> io::Result<Package> {
        let (folder, driver) =
            (Path::new(env!("CARGO_TARGET_TMPDIR")).join("a user"), Path::new(DRIVER));
        fs::create_dir_all(folder.join("src"))?;
        for file in ["build.rs", "scale.toml", "src/kernels.rs", "src/main.rs"] {
            fs::write(folder.join(file), fs::read(driver.join("tests/user").join(file))?)?;
        }
        fs::copy(driver.join("../Cargo.lock"), folder.join("Cargo.lock"))?;
        fs::copy(driver.join("tests/stored/v1/tilekiln.toml"), folder.join("tilekiln.toml"))?;
        fs::remove_file(folder.join(Tuning::FILE)).ok();
        let ours = [
            "ir",
            "dsl",
            "dsl-macros",
            "lower",
            "driver",
            "codegen-amdgcn",
            "codegen-ptx",
            "codegen-spirv",
        ];
        let ours = ours.map(|name| format!("package.tilekiln-{name}.opt-level = 0\n")).concat();
        let manifest = format!(
            "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]\n[build-dependencies]\n\
             tilekiln-driver.path = {driver:?}\ntilekiln-dsl.path = {:?}\n{PROFILES}{ours}",
            driver.join("../dsl"),
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        Ok(Package(folder))
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old}");
        fs::write(self.0.join(file), text.replacen(old, new, 1)).unwrap();
    }

    fn run(&self, variables: &[(&str, &str)]) -> (Option<String>, String) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["run", "--offline", "--color=never", "--target-dir", "../.."])
            .current_dir(&self.0);
        cargo.env_remove("TILEKILN_TARGETS").envs(variables.iter().copied());
        let Output { status, stdout, stderr } = cargo.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (status.success().then_some(stdout), stderr)
    }

    /// The embedded files, after checking that Cargo said each of `said`.
    fn builds(&self, variables: &[(&str, &str)], said: &[&str]) -> String {
        let (files, log) = self.run(variables);
        assert!(said.iter().all(|part| log.contains(part)), "expected {said:?} in:\n{log}");
        files.unwrap_or_else(|| panic!("{log}"))
    }

    fn fails(&self, variables: &[(&str, &str)], said: &[&str]) {
        let (files, log) = self.run(variables);
        assert!(files.is_none() && said.iter().all(|part| log.contains(part)), "{said:?}:\n{log}");
    }
}

#[test]
fn a_users_crate_builds_and_its_mistakes_have_places() {
    let package = Package::create().unwrap();
    let files = package.builds(&[], &["binaries compiled"]);
    assert_eq!(files.lines().count(), 12);
    assert!(files.contains("gfx1201/product.exact.hsaco\n") && files.contains("sm_89/scale.ptx\n"));

    // The cache outlives this test, so the edit must be new to it.
    package.edit("scale.toml", "y = 3x", &format!("{:?}", SystemTime::now()));
    package.builds(&[], &["6 binaries compiled and 6 reused, in "]);

    // A missing tuning file leaves the package fresh, and a new one is seen.
    let (_, log) = package.run(&[]);
    assert!(!log.contains("Compiling"), "{log}");
    let tuning = "version = 1\n[schedule.scale.sm_89]\nsubgroups = 8\n";
    fs::write(package.0.join(Tuning::FILE), tuning).unwrap();
    package.builds(&[], &["2 binaries compiled and 10 reused, in "]);
    package.edit(Tuning::FILE, "scale", "scael");
    package.fails(&[], &["--> tilekiln.tuning.toml:2:11", "did you mean `scale`?"]);
    fs::remove_file(package.0.join(Tuning::FILE)).unwrap();

    let no_llvm = [("TILEKILN_LLVM", "/no/such/libLLVM.so")];
    let files = package.builds(&no_llvm, &["nothing is compiled for gfx1201", "help: install "]);
    assert!(files.lines().count() == 8 && !files.contains("gfx"), "{files}");

    assert_eq!(package.builds(&[("TILEKILN_TARGETS", "")], &[]), "");
    package
        .fails(&[("TILEKILN_TARGETS", "sm_89,gfx")], &["unknown target `gfx` in TILEKILN_TARGETS"]);

    package.edit("tilekiln.toml", "numerics", "numeric");
    package.fails(&[], &["error: unknown key `numeric`", "--> tilekiln.toml:3:1"]);
    package.edit("tilekiln.toml", "numeric", "numerics");

    package.edit("scale.toml", "output", "outptu");
    package.edit("src/kernels.rs", "(span(0, 32), span(0, 16))", "(span(0, 16), span(0, 16))");
    let descriptor = ["--> scale.toml:15:1", "15 | outptu = true", "`output`"];
    let kernel = ["--> src/kernels.rs:12:34", "16x32", "16x16"];
    package.fails(&[], &[descriptor, kernel].concat());
}

/// Cargo resolves the features of build dependencies apart from the program's, and compiles a crate
/// twice if they differ. The root package's `[build-dependencies]` makes them agree.
#[test]
fn the_program_and_its_build_script_use_the_same_features() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--offline", "--package=tilekiln", "--edges=no-dev", "--prefix=none"]);
    // Without a target, it shows one merged set of features.
    cargo.args(["--target=host-tuple", "--format={p}|{f}"]);
    let Output { status, stdout, stderr } = cargo.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    let (tree, mut seen) = (String::from_utf8(stdout).unwrap(), HashMap::new());
    for line in tree.lines() {
        let (package, features) = line.trim_end_matches(" (*)").split_once('|').unwrap();
        assert_eq!(*seen.entry(package).or_insert(features), features, "{package}");
    }
    assert!(seen.keys().any(|package| package.starts_with("tilekiln-driver ")), "{tree}");
}
