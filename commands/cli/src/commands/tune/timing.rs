//! Times several launches against each other, and tells a gain from noise.

use crate::commands::bench::{Spread, WARM_UP};
use anyhow::Result;
use serde::Serialize;
use std::time::{Duration, Instant};

const MEASUREMENT_EACH: Duration = Duration::from_millis(500);
const LEAST_RUNS: usize = 15;
const MOST_RUNS: usize = 1000;

/// In fewer rounds than this, winning them all could still be chance.
pub const LEAST_TELLING_RUNS: i64 = 9;

#[derive(Serialize)]
pub struct Timed {
    pub runs: usize,
    pub median_seconds: f64,
    pub least_seconds: f64,
    pub most_seconds: f64,
    /// One for each round.
    #[serde(skip)]
    seconds: Vec<f64>,
}

impl Timed {
    pub fn new(seconds: Vec<f64>) -> Timed {
        let Spread { median_seconds, least_seconds, most_seconds } = Spread::of(seconds.clone());
        Timed { runs: seconds.len(), median_seconds, least_seconds, most_seconds, seconds }
    }

    /// A sign test: whether it won three standard deviations more rounds than a coin would.
    pub fn is_steadily_below(&self, other: &Timed) -> bool {
        let wins = self.seconds.iter().zip(&other.seconds).filter(|(own, other)| own < other);
        let rounds = self.runs as f64;
        wins.count() as f64 >= rounds / 2.0 + 1.5 * rounds.sqrt()
    }
}

/// Calls `run` once for each of `count` launches in every round, so that a drift of the clocks
/// touches all alike. Each round starts with another.
pub fn rounds(
    count: usize,
    runs: Option<u16>,
    mut run: impl FnMut(usize) -> Result<f64>,
) -> Result<Vec<Timed>> {
    let start = Instant::now();
    while count > 0 && start.elapsed() < WARM_UP {
        (0..count).try_for_each(|index| run(index).map(drop))?;
    }
    let (mut seconds, start) = (vec![Vec::new(); count], Instant::now());
    let has_time = || start.elapsed() < MEASUREMENT_EACH * count as u32;
    let wants_more = |&done: &usize| match runs {
        Some(runs) => done < runs.into(),
        None => done < LEAST_RUNS || (done < MOST_RUNS && has_time()),
    };
    for round in (0..).take_while(wants_more) {
        for index in (round..round + count).map(|turn| turn % count) {
            seconds[index].push(run(index)?);
        }
    }
    Ok(seconds.into_iter().map(Timed::new).collect())
}
