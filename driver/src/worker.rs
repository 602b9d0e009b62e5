//! Runs a job in another process, since LLVM ends its process on an error.
//!
//! The worker is this executable, started with one argument. It reads a request as one line of JSON
//! from its standard input. It writes an encoded product and exits with 0, or a diagnostic as JSON
//! and exits with [`REFUSED`]. Any other ending is a crash.
//!
//! Its parent keeps that input open. The system closes it however the parent ends, and the worker
//! then ends too.

use crate::job::{Job, Product};
use crate::options::target_named;
use crate::{Options, Stage};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;
use std::{env, thread};
use tilekiln_ir::Schedule;
use tilekiln_ir::{Diagnostic, Location, Numerics, tile};

const ARGUMENT: &str = "--tilekiln-worker";

/// Not 1, which is LLVM's own status for an error.
const REFUSED: i32 = 75;

/// The most lines of a crashed worker's output that an error quotes.
const QUOTED_LINES: usize = 8;

static PROGRAM: OnceLock<Option<PathBuf>> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    kernel: Cow<'a, tile::Kernel>,
    target: Cow<'a, str>,
    numerics: Numerics,
    schedule: Schedule,
    stage: Option<Stage>,
}

/// How a worker is started.
#[derive(Clone, Debug)]
pub struct Worker {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

type Refusal = (Location, String, Option<String>);

/// Lets a [`Compiler`](crate::Compiler) run LLVM in copies of this program. Call it first in `main`.
///
/// In such a copy it compiles one kernel and exits; otherwise it returns at once. A crash in LLVM
/// is then an error that names the kernel. A program that never calls it, such as a test, runs
/// LLVM in its own process, which that crash would end.
pub fn serve_if_worker() {
    if env::args_os().nth(1).is_none_or(|argument| argument != ARGUMENT) {
        PROGRAM.get_or_init(|| env::current_exe().ok());
        return;
    }
    serve_as_worker();
}

/// Compiles one kernel and exits, for a program that [`Compiler::with_worker`](crate::Compiler::with_worker) names.
#[doc(hidden)]
pub fn serve_as_worker() -> ! {
    let (status, reply) = match serve() {
        Ok(product) => (0, product.encode()),
        Err(Diagnostic { location, message, help, .. }) => {
            let refusal: Refusal = (location, message, help);
            (REFUSED, serde_json::to_vec(&refusal).unwrap_or_default())
        }
    };
    let sent = io::stdout().write_all(&reply).and_then(|()| io::stdout().flush());
    process::exit(if sent.is_ok() { status } else { 1 });
}

/// The program that serves as a worker, if this one has offered to.
pub fn program() -> Option<Worker> {
    Some(Worker { program: PROGRAM.get()?.clone()?, arguments: Vec::new() })
}

fn serve() -> Result<Product, Diagnostic> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(Diagnostic::internal)?;
    let request: Request<'_> = serde_json::from_str(&line).map_err(Diagnostic::internal)?;
    let watch_parent = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    };
    thread::Builder::new().spawn(watch_parent).map_err(Diagnostic::internal)?;
    let (target, schedule) = (target_named(&request.target)?, request.schedule);
    let options = Options { target, numerics: request.numerics, schedule };
    Job { kernel: &request.kernel, options: &options, stage: request.stage }.run()
}

pub fn run(worker: &Worker, job: &Job<'_>) -> Result<Product, Diagnostic> {
    let request = Request {
        kernel: Cow::Borrowed(job.kernel),
        target: job.options.target.name.into(),
        numerics: job.options.numerics,
        schedule: job.options.schedule.clone(),
        stage: job.stage,
    };
    let request = serde_json::to_string(&request).map_err(Diagnostic::internal)? + "\n";
    let output = exchange(worker, request.as_bytes()).map_err(|cause| {
        Diagnostic::new(format!("cannot run {} as a worker: {cause}", worker.program.display()))
    })?;
    let reply = match output.status.code() {
        Some(0) => Product::decode(&output.stdout).map(Ok),
        Some(REFUSED) => serde_json::from_slice(&output.stdout).ok().map(|refusal: Refusal| {
            let mut diagnostic = Diagnostic::new(refusal.1).at(&refusal.0);
            diagnostic.help = refusal.2;
            Err(diagnostic)
        }),
        _ => None,
    };
    reply.unwrap_or_else(|| {
        let said = String::from_utf8_lossy(&output.stderr);
        let said: String =
            said.lines().take(QUOTED_LINES).flat_map(|line| ["\n  ", line]).collect();
        Err(Diagnostic::internal(format!(
            "the process that runs LLVM ended ({}){said}",
            output.status
        )))
    })
}

fn exchange(Worker { program, arguments }: &Worker, request: &[u8]) -> io::Result<process::Output> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .arg(ARGUMENT)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let mut input = child.stdin.take();
    thread::scope(|scope| {
        // A worker that stops reading has died, and its status says why.
        scope.spawn(|| input.as_mut().map(|input| input.write_all(request)));
        child.wait_with_output()
    })
}

/// A worker that fails is an error that names the kernel. The build script's tests run real ones.
#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::Compiler;
    use tilekiln_dsl::Kernel;

    fn error_with(worker: &str) -> String {
        let compiler = Compiler::new().with_worker(worker.into(), Vec::new());
        let kernel = Kernel::from_descriptor_file("tests/user/scale.toml");
        let compile = |target| compiler.compile(&kernel, &Options::new(target, Numerics::Fast)?);
        assert!(compile("sm_89").is_ok(), "PTX needs no worker");
        let error = compile("gfx1201").unwrap_err().to_string();
        assert!(error.starts_with("error: cannot compile `scale` for gfx1201: "), "{error}");
        error
    }

    #[test]
    fn a_crash_names_the_kernel_and_quotes_llvm() {
        let error = error_with(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crash.sh"));
        for part in ["SIGKILL", "LLVM ERROR: Cannot select", "user/scale.toml:"] {
            assert!(error.contains(part), "{error}");
        }
    }

    #[test]
    fn a_worker_that_is_missing_or_silent_is_an_error() {
        assert!(error_with("/no/such/program").contains("cannot run /no/such/program as a worker"));
        assert!(error_with("true").contains("ended (exit status: 0)"));
    }
}
