//! A worker that fails is an error that names the kernel. `build_script` runs real workers.

use crate::{fast, kernels};
use tilekiln_driver::Compiler;

fn error_with(worker: impl Into<std::path::PathBuf>) -> String {
    let compiler = Compiler::new().with_worker(worker);
    assert!(compiler.compile(&kernels::product(), &fast("sm_89")).is_ok(), "PTX needs no worker");
    let error = compiler.compile(&kernels::product(), &fast("gfx1201")).unwrap_err().to_string();
    assert!(error.starts_with("error: cannot compile `product` for gfx1201: "), "{error}");
    error
}

#[test]
fn a_crash_names_the_kernel_and_quotes_llvm() {
    let error = error_with(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/crash.sh"));
    for part in ["SIGKILL", "LLVM ERROR: Cannot select", "src/kernels.rs:"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_worker_that_is_missing_or_silent_is_an_error() {
    assert!(error_with("/no/such/program").contains("cannot run /no/such/program as a worker"));
    assert!(error_with("true").contains("ended (exit status: 0)"));
}
