//! Launches in as few submissions as pacing allows, with a barrier and a timestamp after each.

use super::context::{CommandBuffer, Context};
use super::pacing::{Pacer, Piece};
use super::pipeline::Pipeline;
use super::timer::Timer;
use crate::backend::{Recorded, lock};
use crate::{Description, Element, Launch, Report, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) struct Sequence {
    context: Arc<Context>,
    /// The latest submission. Launches that fit in one are recorded only once.
    latest: Option<Submission>,
    /// They own the pipelines and buffers that the commands use.
    launches: Vec<Launch>,
    /// Of each launch: its workgroups, and the magnitudes of its integer scalars.
    totals: Vec<u64>,
    sizes: Vec<Vec<u32>>,
    least_workgroups: u64,
}

struct Submission {
    pieces: Vec<Piece>,
    commands: CommandBuffer<Arc<Context>>,
    timer: Option<Timer>,
}

impl Sequence {
    pub fn new(context: &Arc<Context>, device: &Description, launches: &[Launch]) -> Sequence {
        let total = |launch: &Launch| launch.dispatches().iter().map(Pipeline::workgroups).sum();
        Sequence {
            context: context.clone(),
            latest: None,
            launches: launches.to_vec(),
            totals: launches.iter().map(total).collect(),
            sizes: launches.iter().map(sizes).collect(),
            // About one for each compute unit of the largest GPU of its kind.
            least_workgroups: if device.discrete { 256 } else { 32 },
        }
    }
}

/// What may decide how long a workgroup takes.
fn sizes(launch: &Launch) -> Vec<u32> {
    let scalars = launch.kernel.signature().scalars.iter().zip(&launch.sizes.scalar_bits);
    let sizes = scalars.filter_map(|(scalar, &bits)| match scalar.element {
        Element::I32 => Some((bits as i32).unsigned_abs()),
        Element::U32 => Some(bits),
        _ => None,
    });
    sizes.collect()
}

impl Recorded for Sequence {
    // Pacing needs the times, whoever else does.
    fn run_timed(&mut self) -> Result<Vec<Report>> {
        let Sequence { context, latest, launches, totals, sizes, least_workgroups } = self;
        let pipelines = launches.iter().map(Launch::code).collect::<Result<Vec<&Pipeline>>>()?;
        let history = |launch: usize| lock(&pipelines[launch].history);
        let mut pacer = Pacer::new(totals, *least_workgroups);
        let mut times = vec![Duration::ZERO; launches.len()];
        loop {
            let pieces = pacer.plan(|launch| history(launch).estimate(&sizes[launch]));
            if pieces.is_empty() {
                return Ok(times.into_iter().map(Report::timed).collect());
            }
            let submission = match latest.take().filter(|latest| latest.pieces == pieces) {
                Some(same) => same,
                None => Submission::record(context, launches, &pipelines, pieces)?,
            };
            let (submission, start) = (&*latest.insert(submission), Instant::now());
            // SAFETY: the commands use only their timer and the launches, which this holds.
            unsafe { submission.commands.run() }?;
            let (elapsed, count) = (start.elapsed(), submission.pieces.len() as u32);
            let intervals = submission.timer.as_ref().map(Timer::intervals).transpose()?;
            for (number, piece) in submission.pieces.iter().enumerate() {
                let measured = intervals.as_ref().map(|intervals| intervals[number]);
                times[piece.launch] += measured.unwrap_or(elapsed / count);
                // Without timestamps, any one piece may have taken all of the time.
                let seconds = measured.unwrap_or(elapsed).as_secs_f64();
                if let Some((workgroups, seconds)) = pacer.finish(piece, seconds) {
                    history(piece.launch).note(&sizes[piece.launch], workgroups, seconds);
                }
            }
        }
    }
}

impl Submission {
    fn record(
        context: &Arc<Context>,
        launches: &[Launch],
        pipelines: &[&Pipeline],
        pieces: Vec<Piece>,
    ) -> Result<Submission> {
        let timer = Timer::new(context, pieces.len())?;
        let commands = CommandBuffer::record(context.clone(), |commands| {
            timer.iter().for_each(|timer| timer.start(commands));
            for (number, Piece { launch, workgroups }) in pieces.iter().enumerate() {
                let dispatches = launches[*launch].dispatches();
                pipelines[*launch].record_range(commands, dispatches, workgroups.clone());
                commands.barrier();
                timer.iter().for_each(|timer| timer.end_interval(commands, number));
            }
        })?;
        Ok(Submission { pieces, commands, timer })
    }
}
