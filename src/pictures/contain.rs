//! Turns a panic in another crate's decoder into an error.

use anyhow::{Result, anyhow};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

pub fn contained<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|_| Err(anyhow!("its decoder gave up, so it is probably damaged")))
}

#[test]
fn a_panic_is_an_error() {
    let error = contained::<()>(|| panic!("an index is out of range")).unwrap_err();
    assert!(error.to_string().contains("probably damaged") && !IS_DECODING.get());
}
