//! Events: places in the stream at which the device notes its own time.

use super::context::Current;
use super::driver::{Handle, call};
use crate::Result;
use std::time::Duration;

pub(super) struct Event<'a> {
    current: &'a Current,
    handle: Handle,
}

impl<'a> Event<'a> {
    pub fn new(current: &'a Current) -> Result<Self> {
        let (driver, mut handle) = (current.driver, Handle::NULL);
        // SAFETY: the pointer is to a handle. With no flags, an event keeps time.
        driver.check(unsafe { call!(driver.common.create_event, &mut handle, 0) })?;
        Ok(Event { current, handle })
    }

    pub fn record(&self) -> Result<()> {
        let (driver, stream) = (self.current.driver, Handle::DEFAULT_STREAM);
        // SAFETY: the event is alive, and belongs to the current context.
        driver.check(unsafe { call!(driver.common.record_event, self.handle, stream) })
    }

    /// The time from `start` to this, once both have been recorded and waited for.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        let (driver, mut milliseconds) = (self.current.driver, 0.0);
        // SAFETY: both events are alive, and the pointer is to a `float`.
        driver.check(unsafe {
            call!(driver.common.elapsed, &mut milliseconds, start.handle, self.handle)
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is alive, and is not used again.
        let _ = unsafe { call!(self.current.driver.common.destroy_event, self.handle) };
    }
}
