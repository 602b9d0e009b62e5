//! Runs work on the default stream, and waits for it.

use super::context::{Context, Current};
use super::driver::Handle;
use super::module::Module;
use super::timer::Event;
use crate::backend::lock;
use crate::{Launch, Report, Result};
use std::sync::{Arc, Mutex};

/// A context's default stream. A clone is the same one.
#[derive(Clone)]
pub(super) struct Queue {
    pub context: Arc<Context>,
    /// Keeps another thread's launches from between a run's events.
    running: Arc<Mutex<()>>,
}

impl Queue {
    pub fn new(context: Context) -> Queue {
        Queue { context: Arc::new(context), running: Arc::default() }
    }

    pub fn run(&self, launches: &[Launch]) -> Result<()> {
        self.run_as(launches, |current| add(current, Handle::DEFAULT_STREAM, launches))
    }

    /// `work` puts the launches on the default stream in its own way.
    pub fn run_as(
        &self,
        launches: &[Launch],
        work: impl FnOnce(&Current) -> Result<()>,
    ) -> Result<()> {
        let _running = lock(&self.running);
        let current = self.context.enter()?;
        finish(&current, launches, work(&current))
    }

    /// Only this records events: one before the first launch, and one after each.
    pub fn run_timed(&self, launches: &[Launch]) -> Result<Vec<Report>> {
        let _running = lock(&self.running);
        let current = self.context.enter()?;
        let events = (0..=launches.len()).map(|_| Event::new(&current));
        let events = events.collect::<Result<Vec<_>>>()?;
        let queued = events[0].record().and_then(|()| {
            launches.chunks(1).zip(&events[1..]).try_for_each(|(launch, end)| {
                add(&current, Handle::DEFAULT_STREAM, launch)?;
                end.record()
            })
        });
        finish(&current, launches, queued)?;
        events.windows(2).map(|pair| pair[1].since(&pair[0]).map(Report::timed)).collect()
    }
}

/// Adds launches to any stream, with one call for each dispatch.
pub(super) fn add(current: &Current, stream: Handle, launches: &[Launch]) -> Result<()> {
    launches.iter().try_for_each(|launch| {
        let module: &Module = launch.code()?;
        let add = |dispatch| module.launch(current, stream, dispatch);
        launch.dispatches().iter().try_for_each(add).map_err(|error| launch.failure(error))
    })
}

/// Waits even after a failure, since earlier launches may still be using their buffers.
fn finish(current: &Current, launches: &[Launch], queued: Result<()>) -> Result<()> {
    let finished = current.wait().map_err(|error| match launches {
        [only] => only.failure(error),
        _ => error,
    });
    queued.and(finished)
}
