//! What every call passes through: the log, the failures on request, and the lock.

use crate::machine::Machine;
use crate::{Answer, Api, Code, Refusal, require};
use std::ffi::c_int;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, Once};

/// One for each API, once it is initialised.
static MACHINES: [Mutex<Option<Machine>>; 2] = [const { Mutex::new(None) }; 2];

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// How a shell reports a segmentation fault. A real one would leave core files behind.
const CRASH_STATUS: c_int = 139;

/// Exports functions whose bodies get the initialised machine, and give an [`Answer`].
macro_rules! export {
    ($api:ident, $machine:ident: $(fn $name:ident($($argument:ident: $ty:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> std::ffi::c_int {
            $crate::entry::serve($crate::Api::$api, stringify!($name), |$machine| {
                #[allow(unused_unsafe)]
                // SAFETY: the caller keeps to the vendor's reference for this function.
                unsafe { $body }
            })
        }
    )*};
}
pub(crate) use export;

pub(crate) fn initialise(api: Api, name: &str, flags: u32) -> c_int {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| assert_eq!(atexit(report_leaks), 0));
    enter(api, name, |slot| {
        require(flags == 0, Code::VALUE, "the flags must be zero")?;
        if slot.is_none() {
            *slot = Some(Machine::new(api)?);
        }
        Ok(())
    })
}

pub(crate) fn serve(api: Api, name: &str, work: impl FnOnce(&mut Machine) -> Answer) -> c_int {
    enter(api, name, |slot| {
        work(slot.as_mut().ok_or(Refusal(Code::UNINITIALISED, "initialise first".into()))?)
    })
}

fn enter(api: Api, name: &str, work: impl FnOnce(&mut Option<Machine>) -> Answer) -> c_int {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let number = CALLS.fetch_add(1, Ordering::Relaxed).to_string();
    let is_chosen = |variable| std::env::var(variable).is_ok_and(|v| v == name || v == number);
    log(format!("call {name}"));
    if is_chosen("STAND_IN_CRASH") {
        _exit(CRASH_STATUS);
    }
    while is_chosen("STAND_IN_HANG") {
        std::thread::park();
    }
    if is_chosen("STAND_IN_FAIL") {
        return Code::UNKNOWN.0;
    }
    let Err(Refusal(code, cause)) = work(&mut MACHINES[api as usize].lock().unwrap()) else {
        return 0;
    };
    let kind = if code.is_misuse() { "misuse" } else { "error" };
    log(format!("{kind} {name}: {}", cause.replace('\n', " ")));
    code.0
}

extern "C" fn report_leaks() {
    for machine in &MACHINES {
        let leaks: Vec<_> = machine.lock().unwrap().iter().flat_map(Machine::leaks).collect();
        leaks.iter().for_each(|leak| log(format!("leak {leak}")));
    }
}

pub(crate) fn log(line: String) {
    append("STAND_IN_LOG", line);
}

/// Adds a line to the file that a variable names, if it is set.
pub(crate) fn append(variable: &str, line: String) {
    if let Some(path) = std::env::var_os(variable) {
        let file = std::fs::File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all((line + "\n").as_bytes())).unwrap();
    }
}
