//! The options of LLVM's code generator. They belong to the process, and not to a module.

#![allow(unsafe_code)]

use super::raw::set_option;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Whether dual issue is on, once the options have been set.
static DUAL_ISSUE: RwLock<Option<bool>> = RwLock::new(None);

/// Sets the options, which stay so while the result lives. Run LLVM's passes only then. Threads
/// that want the same options compile at once, and any other waits for them.
pub fn hold(dual_issue: bool) -> RwLockReadGuard<'static, Option<bool>> {
    let held = DUAL_ISSUE.read().unwrap_or_else(PoisonError::into_inner);
    if *held == Some(dual_issue) {
        return held;
    }
    drop(held);
    let mut setting = DUAL_ISSUE.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: whoever sets an option or runs passes holds the lock.
    unsafe {
        if setting.is_none() {
            // LLVM 22 moves a `v_wmma` into the branch that uses its result, where some lanes are
            // off although the instruction needs them all.
            set_option(c"-disable-machine-sink");
        }
        set_option(if dual_issue { c"-amdgpu-enable-vopd=1" } else { c"-amdgpu-enable-vopd=0" });
    }
    *setting = Some(dual_issue);
    RwLockWriteGuard::downgrade(setting)
}
