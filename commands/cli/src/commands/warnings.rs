//! What `check` and `build` say of a binary that is right, but slow for want of room.

use super::stats::registers::Registers;
use anyhow::Result;
use tilekiln_driver::{Diagnostic, Error, Numerics, Tuning};
use tilekiln_ir::placed::{Buffer, Space};
use tilekiln_ir::target::Family;
use tilekiln_ir::{Target, tile};
use tilekiln_lower::Pressure;

const ADVICE: &str = "work on smaller tiles, in a loop";

/// A warning for each tile in the workspace, and one if registers spill.
pub fn of(
    kernel: &tile::Kernel,
    tuning: &Tuning,
    (target, numerics): (&'static Target, Numerics),
    binary: &[u8],
) -> Result<Vec<Diagnostic>> {
    let name = &kernel.signature.name;
    let plan = tilekiln_lower::plan(kernel, target, numerics, &tuning.schedule(name, target.name))
        .map_err(Error::from)?;
    let mut warnings = Vec::new();
    let mut warn = |buffer: Option<&Buffer>, what: String| {
        let warning = Diagnostic::new(format!("on {} in {numerics}, `{name}` {what}", target.name))
            .with_help(ADVICE);
        let warning = warning.at(buffer.map_or(&kernel.location, |buffer| &buffer.location));
        warnings.extend(Some(warning).filter(|it| !warnings.contains(it)));
    };
    for buffer in plan.buffers.iter().filter(|buffer| buffer.is_in(Space::Workspace)) {
        warn(
            Some(buffer),
            format!(
                "keeps {} in the global workspace, since it found no room in registers or shared memory",
                described(buffer)
            ),
        );
    }
    let Pressure { registers, live } = Pressure::of(&plan);
    // `ptxas` takes seconds, so it is not asked about a kernel whose tiles leave most registers free.
    let is_asked = target.family != Family::Ptx || 2 * registers > target.tile_registers;
    // One that is too old for the target knows no more than one that is missing. `stats` shows its error.
    // Where registers are few, tiles' use of them is counted closely enough to go up to the limit.
    let safe =
        if target.has_few_registers() { target.spill_registers } else { target.tile_registers };
    let spills = match is_asked.then(|| Registers::of(target, binary).ok()?).flatten() {
        Some(known) => (known.spills > 0).then(|| format!("spills {} registers", known.spills)),
        None => (!target.rolled && registers > safe).then(|| {
            format!("may spill: its tiles fill about {registers} registers, where {safe} is safe")
        }),
    };
    if let Some(spills) = spills {
        let heaviest = live.first().map(|&buffer| plan.buffer(buffer));
        let most = heaviest
            .map_or(String::new(), |it| format!("; {} takes {}", described(it), it.registers()));
        warn(heaviest, spills + &most);
    }
    Ok(warnings)
}

fn described(Buffer { name, ty, .. }: &Buffer) -> String {
    name.as_ref().map_or(format!("this {ty} tile"), |name| format!("the {ty} tile `{name}`"))
}
