//! Decides how much work goes into one submission. Drivers reset a GPU whose submission takes about
//! two seconds, and some leave wrong results with no error.
//!
//! Nothing is assumed of the device or of a kernel. A kernel starts with a few workgroups, and each
//! measurement vouches for a larger piece. Once launches are known to be short, they share one
//! submission. This module makes no Vulkan call and reads no clock.

use std::ops::Range;

/// What a submission is planned to take. It is half of the half second that is promised, since
/// clocks change and workgroups differ.
const BUDGET_SECONDS: f64 = 0.25;
/// What a piece may take if its launch began with its cheapest workgroups, as causal attention does.
const WORST_SECONDS: f64 = 0.4;
/// A measurement of some workgroups vouches for at most this many times as many.
const GROWTH: u64 = 16;
/// The sets of scalars that are remembered for one kernel.
const MOST_MEASUREMENTS: usize = 64;

/// What one kernel has taken on one device.
#[derive(Default)]
pub(super) struct History {
    /// The latest is last.
    measurements: Vec<Measurement>,
}

struct Measurement {
    sizes: Vec<u32>,
    workgroups: u64,
    seconds: f64,
}

/// What a launch is expected to take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    workgroup_seconds: f64,
    /// The longest piece for which that can be trusted.
    most_workgroups: u64,
}

impl History {
    /// `sizes` are the magnitudes of a launch's integer scalars.
    pub fn note(&mut self, sizes: &[u32], workgroups: u64, seconds: f64) {
        self.measurements.retain(|old| old.sizes != sizes);
        if self.measurements.len() == MOST_MEASUREMENTS {
            self.measurements.remove(0);
        }
        self.measurements.push(Measurement { sizes: sizes.into(), workgroups, seconds });
    }

    /// From the measurement with these sizes, or else from the one that promises the most. A
    /// workgroup's work is taken to grow at most with the square of each size.
    pub fn estimate(&self, sizes: &[u32]) -> Option<Estimate> {
        let from = |old: &Measurement| {
            let ratios = sizes.iter().zip(&old.sizes);
            let ratios = ratios.map(|(&new, &old)| (f64::from(new) + 1.0) / (f64::from(old) + 1.0));
            let growth: f64 = ratios.map(|ratio| ratio.max(1.0).powi(2)).product();
            Estimate {
                workgroup_seconds: growth * old.seconds / old.workgroups as f64,
                most_workgroups: old.workgroups.saturating_mul(GROWTH),
            }
        };
        let same = self.measurements.iter().find(|old| old.sizes == sizes);
        let others = || self.measurements.iter().map(from);
        same.map(from).or_else(|| others().max_by_key(|it| it.fitting(BUDGET_SECONDS)))
    }
}

impl Estimate {
    fn fitting(self, seconds: f64) -> u64 {
        self.most_workgroups.min((seconds / self.workgroup_seconds.max(1e-12)) as u64)
    }
}

/// Some workgroups of one launch, numbered through its dispatches with x varying fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub launch: usize,
    pub workgroups: Range<u64>,
}

/// One run through a list of launches.
pub(super) struct Pacer<'a> {
    /// The workgroups of each launch.
    totals: &'a [u64],
    /// No piece is cut shorter. Fewer workgroups would leave the device idle, and end no sooner.
    least_workgroups: u64,
    /// The first launch that is not over, with the workgroups and seconds that it has had.
    launch: usize,
    done: u64,
    seconds: f64,
    /// What a workgroup took in that launch's latest piece.
    latest_workgroup_seconds: f64,
}

impl<'a> Pacer<'a> {
    pub fn new(totals: &'a [u64], least_workgroups: u64) -> Self {
        let (launch, done, seconds, latest_workgroup_seconds) = Default::default();
        Pacer { totals, least_workgroups, launch, done, seconds, latest_workgroup_seconds }
    }

    /// The next submission, which is empty after the last. A launch that does not fit whole starts
    /// a submission of its own.
    pub fn plan(&self, estimate: impl Fn(usize) -> Option<Estimate>) -> Vec<Piece> {
        let (mut pieces, mut seconds_left) = (Vec::new(), BUDGET_SECONDS);
        for (launch, &total) in self.totals.iter().enumerate().skip(self.launch) {
            let (first, mut estimate) =
                (if pieces.is_empty() { self.done } else { 0 }, estimate(launch));
            if let Some(estimate) = estimate.as_mut().filter(|_| first > 0) {
                estimate.workgroup_seconds =
                    estimate.workgroup_seconds.max(self.latest_workgroup_seconds);
                // If each workgroup takes longer than the last, a launch's time grows with the
                // square of the workgroups that it has had.
                let growth = (1.0 + WORST_SECONDS / self.seconds).sqrt() - 1.0;
                estimate.most_workgroups =
                    estimate.most_workgroups.min((growth * first as f64) as u64);
            }
            let (left, fitting) =
                (total - first, estimate.map_or(0, |it| it.fitting(seconds_left)));
            if left > fitting {
                let count = fitting.max(self.least_workgroups).min(left);
                let piece = Piece { launch, workgroups: first..first + count };
                return if pieces.is_empty() { vec![piece] } else { pieces };
            }
            pieces.push(Piece { launch, workgroups: first..total });
            seconds_left -= estimate.map_or(0.0, |it| it.workgroup_seconds * left as f64);
        }
        pieces
    }

    /// Takes the time of each planned piece in turn. Gives what to note in its kernel's history:
    /// the workgroups and seconds of its launch so far.
    pub fn finish(&mut self, piece: &Piece, seconds: f64) -> Option<(u64, f64)> {
        let Range { start, end } = piece.workgroups;
        let so_far = self.seconds + seconds;
        self.latest_workgroup_seconds = seconds / (end - start).max(1) as f64;
        (self.launch, self.done, self.seconds) = match end == self.totals[piece.launch] {
            true => (piece.launch + 1, 0, 0.0),
            false => (piece.launch, end, so_far),
        };
        (end > 0).then_some((end, so_far))
    }
}

/// The first workgroup and the extents of each of the at most five boxes that make up a range of
/// a grid's workgroups.
pub(super) fn boxes(grid: [u32; 3], mut range: Range<u64>) -> impl Iterator<Item = [[u32; 3]; 2]> {
    let [width, height, _] = grid.map(u64::from);
    std::iter::from_fn(move || {
        let left = range.end.checked_sub(range.start).filter(|&left| left > 0)?;
        let (x, row) = (range.start % width, range.start / width);
        let (y, z) = (row % height, row / height);
        let extents = if x > 0 || left < width {
            [left.min(width - x), 1, 1]
        } else if y > 0 || left < width * height {
            [width, (left / width).min(height - y), 1]
        } else {
            [width, height, left / (width * height)]
        };
        range.start += extents.iter().product::<u64>();
        Some([[x, y, z], extents].map(|numbers| numbers.map(|number| number as u32)))
    })
}

#[cfg(test)]
mod tests;
