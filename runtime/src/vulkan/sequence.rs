//! Launches in one command buffer, with a barrier and a timestamp after each.

use super::context::{CommandBuffer, Context};
use super::pipeline::Pipeline;
use super::timer::Timer;
use crate::backend::Recorded;
use crate::{Launch, Report, Result};
use std::sync::Arc;
use std::time::Instant;

pub(super) struct Sequence {
    commands: CommandBuffer<Arc<Context>>,
    timer: Option<Timer>,
    /// They own the pipelines and buffers that the commands use.
    launches: Vec<Launch>,
}

impl Sequence {
    pub fn new(context: &Arc<Context>, launches: &[Launch]) -> Result<Sequence> {
        let pipelines = launches.iter().map(Launch::code).collect::<Result<Vec<&Pipeline>>>()?;
        let timer = Timer::new(context, launches.len())?;
        let commands = CommandBuffer::record(context.clone(), |commands| {
            timer.iter().for_each(|timer| timer.start(commands));
            for (number, (launch, pipeline)) in launches.iter().zip(pipelines).enumerate() {
                pipeline.record(commands, launch.dispatches());
                commands.barrier();
                timer.iter().for_each(|timer| timer.end_interval(commands, number));
            }
        })?;
        Ok(Sequence { commands, timer, launches: launches.to_vec() })
    }
}

impl Recorded for Sequence {
    fn run(&mut self) -> Result<Vec<Report>> {
        let (start, count) = (Instant::now(), self.launches.len());
        // SAFETY: the commands use only the timer and the launches, which this holds.
        unsafe { self.commands.run() }?;
        let times = match &self.timer {
            Some(timer) => timer.intervals()?,
            None => vec![start.elapsed() / count as u32; count],
        };
        Ok(times.into_iter().map(Report::timed).collect())
    }
}
