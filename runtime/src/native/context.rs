//! A device's context, and the proof that it is the calling thread's current one.

use super::driver::{Driver, Handle, Outcome, call};
use crate::backend::Owner;
use crate::{Error, Result};
use std::ffi::c_int;
use std::marker::PhantomData;

pub(super) struct Context {
    driver: &'static Driver,
    handle: Handle,
    hold: Hold,
}

/// What keeps a context alive.
enum Hold {
    /// Our own count on the device of this number.
    Retained(c_int),
    Adopted {
        _owner: Owner,
    },
}

/// While it lives, its thread's calls go to one context.
pub(super) struct Current {
    pub driver: &'static Driver,
    previous: Handle,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Context {
    pub fn new(driver: &'static Driver, number: c_int) -> Result<Context> {
        let handle = driver.check(driver.vendor.retain(number))?;
        Ok(Context { driver, handle, hold: Hold::Retained(number) })
    }

    /// Gives its device's number too.
    ///
    /// # Safety
    /// `handle` is a context of this driver, and lives as long as `owner`.
    pub unsafe fn adopt(
        driver: &'static Driver,
        handle: Handle,
        owner: Owner,
    ) -> Result<(Context, c_int)> {
        let context = Context { driver, handle, hold: Hold::Adopted { _owner: owner } };
        let number = {
            let _current = context.enter()?;
            driver.check(driver.vendor.current_device(driver.devices))?
        };
        Ok((context, number.ok_or_else(|| Error::failed("the driver does not list its device"))?))
    }

    pub fn enter(&self) -> Result<Current> {
        let previous = self.driver.check(self.driver.vendor.enter(self.handle))?;
        Ok(Current { driver: self.driver, previous, stays_on_its_thread: PhantomData })
    }

    /// Makes one call in this context.
    pub fn with(&self, work: impl FnOnce(&Driver) -> Outcome) -> Result<()> {
        let current = self.enter()?;
        current.driver.check(work(current.driver))
    }
}

impl Current {
    /// Waits for all that is queued. A kernel's fault shows here.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the default stream always exists.
        self.driver.check(unsafe { call!(self.driver.common.wait, Handle::DEFAULT_STREAM) })
    }
}

// Clean-up fails only once the context is lost, which the call that met it has reported.

impl Drop for Current {
    fn drop(&mut self) {
        let _ = self.driver.vendor.leave(self.previous);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Hold::Retained(number) = self.hold {
            let _ = self.driver.vendor.release(number);
        }
    }
}
