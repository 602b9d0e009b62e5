//! The process that runs LLVM ends with the command that started it.

#![cfg(target_os = "linux")]

use crate::files::tilekiln;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Stands in for the `rustc` that is asked where LLVM is. It gives a worker's process number, and
/// holds it up for as long as it lives and the folder is there.
const RUSTC: &str = r#"#!/bin/sh
grep -qa -e --tilekiln-worker /proc/$PPID/cmdline || exec rustc "$@"
echo $PPID >number && mv number worker
while [ -e worker ] && grep -qa . /proc/$PPID/cmdline; do sleep 0.1; done
"#;

fn soon<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "{what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_killed_command_takes_its_worker_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let rustc = folder.path().join("rustc");
    fs::write(&rustc, RUSTC).unwrap();
    fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = tilekiln();
    command.args(["emit", "k_flag_set", "--target", "gfx1201", "--stage", "asm"]);
    let mut parent = command.env("RUSTC", rustc).current_dir(&folder).spawn().unwrap();
    let number = soon("no worker starts", || fs::read_to_string(folder.path().join("worker")).ok());
    // A process that has ended has no command line, even before anyone has waited for it.
    let is_running =
        || fs::read(format!("/proc/{}/cmdline", number.trim())).is_ok_and(|line| !line.is_empty());
    assert!(is_running());
    parent.kill().unwrap();
    parent.wait().unwrap();
    soon("the worker outlives its command", || (!is_running()).then_some(()));
}
