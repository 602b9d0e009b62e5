//! Chooses the values of a kernel's tunable constants, by searching each of its builds.

use super::plan::{Plan, Result};
use super::{LEAST_GAIN, Quickest};
use crate::prepare::prepare;
use std::collections::BTreeSet;
use tilekiln_ir::placed::Kernel;
use tilekiln_ir::{Diagnostic, Numerics, Schedule, Target, tile};

/// The builds that the schedule allows, at least one. `exact` has only the first, which the interpreter runs.
pub(super) fn allowed(
    kernel: &tile::Kernel,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<Vec<Kernel>> {
    let suits = |build: &&tile::Kernel| {
        schedule
            .constants
            .iter()
            .all(|(name, value)| build.tuning.constants.get(name) == Some(value))
    };
    let mut builds: Vec<&tile::Kernel> = kernel.builds().filter(suits).collect();
    if builds.is_empty() {
        let list = |all: BTreeSet<String>| Vec::from_iter(all).join(", ");
        let pair = |(name, value): (&String, &i32)| format!("{name} = {value}");
        let known = list(kernel.builds().flat_map(|it| &it.tuning.constants).map(pair).collect());
        let found = format!(
            "the schedule asks for {}",
            list(schedule.constants.iter().map(pair).collect())
        );
        return Err(Diagnostic::new(found).with_help(match known.is_empty() {
            true => "the kernel has no tunable constants; run `tune` again".to_owned(),
            false => format!("the kernel's candidates are {known}; run `tune` again"),
        }));
    } else if numerics != Numerics::Fast {
        builds = vec![kernel];
    }
    let alone = |build: &tile::Kernel| {
        let mut build = build.clone();
        build.tuning.alternatives.clear();
        if schedule.prepare_weights == Some(false) {
            return Ok(Kernel::new(build, target, numerics));
        }
        let (build, preparations) = prepare(build, numerics)?;
        Ok(Kernel { preparations: preparations.into(), ..Kernel::new(build, target, numerics) })
    };
    builds.into_iter().map(alone).collect()
}

/// A build that is past a limit of the target is passed over, unless all are.
pub(super) fn quickest(
    builds: Vec<Kernel>,
    search: impl Fn(&Kernel) -> Result<Quickest>,
) -> Result<(Kernel, Plan)> {
    let searched = builds.into_iter().map(|build| search(&build).map(|found| (build, found)));
    let best = searched.reduce(|best, other| match (&best, &other) {
        (Ok((_, best)), Ok((_, found))) if found.beats(best, LEAST_GAIN) => other,
        (Err(_), Ok(_)) => other,
        _ => best,
    });
    best.unwrap_or_else(|| Err(Diagnostic::internal("a kernel has no build")))
        .map(|(build, found)| (build, found.plan))
}
