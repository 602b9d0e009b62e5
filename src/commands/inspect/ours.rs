//! The resources of our own binaries.

use anyhow::Result;
use tilekiln_cli::catalog::catalog;
use tilekiln_cli::terminal::Progress;
use tilekiln_inspect::compare::Wanted;
use tilekiln_inspect::{Report, Resources, printable};
use tilekiln_ir::abi::Abi;
use tilekiln_ir::target::Family;
use tilekiln_ir::{Numerics, Target};
use tilekiln_runtime::Binary;

/// Those of a built-in kernel, or why there are none. A name from a file is never taken as a path.
pub fn resources(wanted: &Wanted, numerics: Numerics) -> Result<Resources, String> {
    let Wanted { kernel, target, .. } = wanted;
    catalog().built_in(kernel).ok_or("no built-in kernel has this name")?;
    Target::named(target).ok_or("this is not one of our targets")?;
    let stated = Numerics::ALL.iter().find(|mode| Some(mode.name()) == wanted.numerics);
    let _progress = Progress::show(format_args!("compiling {kernel} for {target}"));
    let find = || {
        let program = catalog().find(kernel)?.program;
        of_binary(&program.binary(target, *stated.unwrap_or(&numerics))?)
    };
    find().map_err(|error| printable(error.to_string().lines().next().unwrap_or_default()))
}

/// What the binary itself states, and for the rest what its manifest does.
pub fn of_binary(binary: &Binary) -> Result<Resources> {
    let listed = of_abi(&binary.entry.abi);
    if Target::named(&binary.entry.target).is_none_or(|target| target.family == Family::Ptx) {
        return Ok(listed);
    }
    let report = Report::read(&binary.bytes)?;
    let own = report.kernels().next().map_or(listed, |kernel| kernel.resources);
    Ok(Resources { subgroup_lanes: own.subgroup_lanes.or(listed.subgroup_lanes), ..own })
}

pub fn of_abi(abi: &Abi) -> Resources {
    Resources {
        shared_bytes: Some(abi.shared_bytes),
        kernarg_bytes: Some(abi.argument_bytes),
        workgroup_lanes: Some(abi.workgroup_lanes),
        subgroup_lanes: abi.subgroup_lanes,
        ..Resources::default()
    }
}
