//! What a search found, as JSON and as text.

use super::file::Choice;
use super::timing::Timed;
use crate::commands::Origin;
use crate::commands::stats::estimate::Estimate;
use crate::commands::stats::registers::Registers;
use crate::options::Scalars;
use crate::terminal;
use serde::Serialize;
use std::fmt;
use tilekiln_driver::Tuning;
use tilekiln_ir::Schedule;

#[derive(Serialize)]
pub struct Report {
    pub file: String,
    pub written: bool,
    pub searches: Vec<Outcome>,
}

/// One kernel's search.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub(in crate::commands) origin: Origin,
    pub basis: Basis,
    /// The sizes that were measured.
    pub scalars: Scalars,
    /// The schedule that the kernel had.
    pub previous: Schedule,
    /// The default is the first.
    pub candidates: Vec<Candidate>,
    /// The number of a candidate, unless none passed.
    pub chosen: Option<usize>,
}

/// What the figures are.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Times,
    Estimates,
}

#[derive(Serialize)]
pub struct Candidate {
    pub schedule: Schedule,
    pub status: Status,
    /// Why it is not ranked.
    pub reason: Option<String>,
    pub times: Option<Timed>,
    pub estimate: Option<Estimate>,
    /// Of an estimated one, unless only a driver or a missing tool could tell.
    pub registers: Option<Registers>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ranked,
    /// It does not compile, or the device does not load it.
    Refused,
    Duplicate,
    /// It did not pass verification.
    Failed,
    /// Its estimate could mislead.
    Unranked,
}

impl Candidate {
    pub fn new(schedule: Schedule) -> Candidate {
        Candidate {
            schedule,
            status: Status::Ranked,
            reason: None,
            times: None,
            estimate: None,
            registers: None,
        }
    }

    pub fn reject(&mut self, status: Status, reason: String) {
        (self.status, self.reason) = (status, Some(reason));
    }

    /// Its median or estimated time.
    pub fn figure(&self) -> f64 {
        let time = self.times.as_ref().map(|times| times.median_seconds);
        time.or(self.estimate.as_ref().map(|it| it.microseconds / 1e6)).unwrap_or(f64::INFINITY)
    }

    pub fn label(&self) -> String {
        let settings = Tuning::settings(&self.schedule).into_iter();
        let settings: Vec<_> = settings.map(|(key, value)| format!("{key}={value}")).collect();
        if settings.is_empty() { "the default".into() } else { settings.join(",") }
    }

    fn details(&self) -> String {
        match (&self.reason, &self.times, &self.estimate) {
            (Some(why), ..) if self.status == Status::Failed => format!("FAIL {why}"),
            (Some(why), ..) => format!("skipped: {why}"),
            (_, Some(Timed { runs, median_seconds, least_seconds, most_seconds, .. }), _) => {
                let [median, least, most] =
                    [*median_seconds, *least_seconds, *most_seconds].map(terminal::time);
                format!("median {median} ({least} to {most} in {runs} runs)")
            }
            (.., Some(Estimate { microseconds, occupancy, limit, .. })) => {
                let registers = self
                    .registers
                    .as_ref()
                    .map(|r| format!("{} registers, {} spills, ", r.vector, r.spills));
                format!(
                    "about {}: {}occupancy {occupancy}, limited by {limit}",
                    terminal::time(microseconds / 1e6),
                    registers.unwrap_or_default()
                )
            }
            _ => String::new(),
        }
    }
}

impl Outcome {
    /// A candidate's figure over the default's, if both are ranked.
    fn ratio(&self, candidate: &Candidate) -> Option<f64> {
        let both = [candidate, &self.candidates[0]];
        let ranked = both.iter().all(|one| one.status == Status::Ranked);
        Some(both[0].figure() / both[1].figure()).filter(|ratio| ranked && ratio.is_finite())
    }

    /// What the file must say. A default that the kernel has already needs no entry.
    pub fn choice(&self) -> Option<Choice<'_>> {
        let (number, origin) = (self.chosen?, &self.origin);
        let chosen = &self.candidates[number];
        let measure = match self.basis {
            Basis::Times => format!("time on {} ({})", origin.device_name, origin.runs_on),
            Basis::Estimates => "estimated time".into(),
        };
        let finding = match self.ratio(chosen) {
            _ if number == 0 => format!("nothing clearly beats the default's {measure}"),
            Some(ratio) => format!("{ratio:.2} of the default's {measure}"),
            None => format!("the default does not pass; the least {measure}"),
        };
        let note = format!("{finding}, {} {}", origin.numerics, terminal::settings(&self.scalars));
        let (kernel, target, schedule) = (&*origin.kernel, origin.target?, &chosen.schedule);
        (number > 0 || self.previous != *schedule).then_some(Choice {
            kernel,
            target,
            schedule,
            note,
        })
    }

    /// One line for each candidate that was refused or failed.
    pub fn failures(&self) -> String {
        let failed = self.candidates.iter().filter(|one| one.status != Status::Duplicate);
        failed
            .filter_map(|one| Some(format!("  {}: {}\n", one.label(), one.reason.as_ref()?)))
            .collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let basis = match self.basis {
            Basis::Times => "times",
            Basis::Estimates => "estimates, not measured times",
        };
        let rows = self.candidates.iter().enumerate().map(|(number, one)| {
            let mark = if self.chosen == Some(number) { '*' } else { ' ' };
            let ratio = self.ratio(one).map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
            [format!("  {mark} {}", one.label()), ratio, one.details()]
        });
        let (origin, settings) = (&self.origin, terminal::settings(&self.scalars));
        let with = if settings.is_empty() { "" } else { ", with " };
        write!(f, "{origin}\n  ranked by {basis}{with}{settings}:\n{}", terminal::table(rows))
    }
}
