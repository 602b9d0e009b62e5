//! The choice, as a pure function of the devices' descriptions and of what happens on trying one.
//!
//! Every device that is not chosen gets a reason, and so does every better target of the one that is.

use crate::{Api, Description, ErrorKind, Listing, Result};
use serde::Serialize;
use std::fmt;
use tilekiln_ir::Element;
use tilekiln_ir::Target;

/// What `auto` chose, and why. Its `Display` is an explanation of several lines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Choice {
    /// The device's name.
    pub device: String,
    /// Its best target that works. `cpu` has none.
    pub target: Option<&'static str>,
    /// The kernels that gave the right answer on it.
    pub self_tests: Vec<String>,
    /// What was passed over.
    pub rejected: Vec<Rejection>,
}

/// A device, or one of its targets, that `auto` did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rejection {
    /// The name of the device, or of a driver that has none.
    pub device: String,
    /// The target, unless the reason holds for all.
    pub target: Option<&'static str>,
    /// The kind of reason.
    pub kind: RejectionKind,
    /// The reason, in words.
    pub reason: String,
}

/// The kinds of [`Rejection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RejectionKind {
    /// The driver is missing, or returned an error when asked for its devices.
    Unavailable,
    /// The device lacks something.
    DoesNotFit,
    /// It fits, but did not open or did not pass a self-test. A user should hear of this.
    Failed,
    /// The choice ranks higher.
    Slower,
}

/// What makes a candidate slower, the weightiest first. Each field holds the words for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank([Option<&'static str>; 5]);

impl Rank {
    /// FP8 is judged by the device's `best` target, so that its own order of targets stands: Hopper
    /// runs Ada's FP8 code, but slowly.
    fn of(device: &Description, best: &Target, target: &Target) -> Rank {
        Rank([
            device.software.then_some("it is a software driver"),
            (!device.discrete).then_some("it is not a discrete card"),
            target.matrix_steps.is_empty().then_some("it would use no matrix units"),
            (device.api == Api::Vulkan).then_some("CUDA and HIP come before Vulkan"),
            (!has_fp8(best)).then_some("it has no FP8 products"),
        ])
    }

    fn why_after(self, winner: Rank) -> &'static str {
        let difference = self.0.into_iter().zip(winner.0).find(|(own, other)| own != other);
        difference.and_then(|(own, _)| own).unwrap_or("it ranks the same, and is listed later")
    }
}

struct Candidate<'a> {
    device: &'a str,
    target: &'static Target,
    rank: Rank,
}

pub(super) fn has_fp8(target: &Target) -> bool {
    target.matrix_steps.iter().any(|step| step.operand == Element::E4M3)
}

/// Calls `attempt` on each device and target that fit, best first, until it succeeds.
pub(super) fn decide(
    listings: &[Listing],
    wanted: Option<&'static Target>,
    is_built: &dyn Fn(&str) -> bool,
    mut attempt: impl FnMut(&str, &'static Target) -> Result<()>,
) -> Choice {
    let mut choice =
        Choice { device: "cpu".into(), target: None, self_tests: Vec::new(), rejected: Vec::new() };
    let mut candidates: Vec<_> = listings
        .iter()
        .flat_map(|listing| candidates(listing, wanted, is_built, &mut choice))
        .collect();
    candidates.sort_by_key(|candidate| candidate.rank);
    for (number, &Candidate { device, target, rank }) in candidates.iter().enumerate() {
        if let Err(error) = attempt(device, target) {
            // A driver is free to have other layouts, and a program to hold only the fallback.
            let is_misfit = error.kind() == ErrorKind::Unsupported && target.fallback.is_some();
            let kind = if is_misfit { RejectionKind::DoesNotFit } else { RejectionKind::Failed };
            choice.reject(device, Some(target.name), kind, error);
            continue;
        }
        (choice.device, choice.target) = (device.into(), Some(target.name));
        let mut explained = vec![device];
        for other in &candidates[number + 1..] {
            if !explained.contains(&other.device) {
                explained.push(other.device);
                choice.reject(
                    other.device,
                    None,
                    RejectionKind::Slower,
                    other.rank.why_after(rank),
                );
            }
        }
        break;
    }
    choice
}

/// The targets worth trying on one device. The reasons against the others go to `choice`.
fn candidates<'a>(
    listing: &'a Listing,
    wanted: Option<&'static Target>,
    is_built: &dyn Fn(&str) -> bool,
    choice: &mut Choice,
) -> Vec<Candidate<'a>> {
    let device = listing.name.as_str();
    let description = match &listing.description {
        Ok(description) if description.api == Api::Cpu => return Vec::new(),
        Ok(description) if description.software && wanted.is_none() => {
            choice.reject(
                device,
                None,
                RejectionKind::Slower,
                "`cpu` comes before a software driver",
            );
            return Vec::new();
        }
        Ok(description) => description,
        Err(error) => {
            choice.reject(device, None, RejectionKind::Unavailable, error);
            return Vec::new();
        }
    };
    let names = match wanted {
        Some(target) => vec![target.name],
        None if description.api == Api::Vulkan => description.vulkan_targets(),
        None => description.targets(),
    };
    if names.is_empty() {
        let architecture = description.architecture.as_deref().unwrap_or("its instruction set");
        let reason = format!("there is no target for {architecture}");
        choice.reject(device, None, RejectionKind::DoesNotFit, reason);
    }
    let mut fitting = Vec::new();
    let lack = |target: &Target| {
        let unbuilt = || (!is_built(target.name)).then(|| "the program is not built for it".into());
        description.misfit(target).or_else(unbuilt)
    };
    for target in names.into_iter().filter_map(Target::named) {
        match lack(target) {
            None => fitting.push(target),
            // A better target fits, so this one's lack explains nothing.
            Some(_) if !fitting.is_empty() => {}
            // Nor does it, where its fallback has a lack too.
            Some(_)
                if wanted.is_none()
                    && target
                        .fallback
                        .and_then(Target::named)
                        .is_some_and(|it| lack(it).is_some()) => {}
            Some(why) => choice.reject(device, Some(target.name), RejectionKind::DoesNotFit, why),
        }
    }
    let rank = |target| Rank::of(description, fitting[0], target);
    fitting.iter().map(|&target| Candidate { device, target, rank: rank(target) }).collect()
}

impl Choice {
    fn reject(
        &mut self,
        device: &str,
        target: Option<&'static str>,
        kind: RejectionKind,
        reason: impl fmt::Display,
    ) {
        let (device, reason) = (device.into(), reason.to_string());
        self.rejected.push(Rejection { device, target, kind, reason });
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "auto is {}", self.device)?;
        match (self.target, self.self_tests.as_slice()) {
            (None, _) => write!(f, ", since no GPU is usable")?,
            (Some(target), []) => write!(f, " with {target}, untested")?,
            (Some(target), tests) => write!(f, " with {target}, tested with {}", tests.join(", "))?,
        }
        self.rejected.iter().try_for_each(|rejection| write!(f, "\n  not {rejection}"))
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rejection { device, reason, .. } = self;
        match self.target {
            Some(target) => write!(f, "{device} with {target}: {reason}"),
            None => write!(f, "{device}: {reason}"),
        }
    }
}
