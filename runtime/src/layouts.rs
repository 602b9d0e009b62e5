//! Probes a device for the layouts of cooperative matrices that a binary assumes, before it is loaded.

use crate::backend::lock;
use crate::program::Contents;
use crate::{
    Arguments, Binary, Device, Element, Error, ErrorKind, Kernel, Program, Result, Signature,
};
use std::collections::HashMap;
use std::sync::Mutex;
use tilekiln_ir::Target;
use tilekiln_ir::abi::{Abi, ArgumentKind};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::probe::LayoutProbe;
use tilekiln_ir::signature::Tensor;

/// The probes that have run on one device, and whether each passed.
#[derive(Default)]
pub(crate) struct Probed(Mutex<HashMap<LayoutProbe, bool>>);

impl Probed {
    /// Whether a probe has failed that rules out all of a target.
    pub fn rules_out(&self, target: &Target) -> bool {
        let mut probes = target.required_steps().filter_map(LayoutProbe::of_step);
        target.assumes_layouts() && probes.any(|probe| lock(&self.0).get(&probe) == Some(&false))
    }
}

/// Refuses a binary of `target` unless the device has its layouts. Each is probed once.
pub(crate) fn check(device: &Device, target: &'static Target, binary: &Binary) -> Result<()> {
    if binary.entry.has_matrices() && binary.entry.layouts.is_empty() {
        return Err(damaged());
    }
    let misfit = |cause: String| {
        let (name, fallback) = (target.name, target.fallback.unwrap_or("another target"));
        Error::unsupported(format_args!("{name} does not fit this device: {cause}; use {fallback}"))
    };
    for probe in &binary.entry.layouts {
        let earlier = lock(&device.probed.0).get(probe).copied();
        // A failure is not remembered, since memory may only have been short.
        let passes = earlier.map_or_else(|| run(device, target, binary, probe), Ok);
        let passes = passes.map_err(|error| match error.kind() {
            ErrorKind::Failed => misfit(format!("its probe did not run: {error}")),
            _ => error,
        })?;
        lock(&device.probed.0).insert(probe.clone(), passes);
        if !passes {
            let matrix = &probe.matrix;
            return Err(misfit(format!(
                "its driver has another layout for the {matrix} matrix step"
            )));
        }
    }
    Ok(())
}

/// A probe's buffer before it runs, and after it passes.
pub(crate) fn buffers(probe: &LayoutProbe, target: &Target) -> Result<[Vec<u8>; 2]> {
    probe.buffers(target.subgroup_lanes).ok_or_else(damaged)
}

/// How a probe is launched: as one subgroup, with the address of its buffer.
pub(crate) fn abi(target: &Target) -> Abi {
    let mut abi = Abi::default();
    (abi.workgroup_lanes, abi.subgroup_lanes) =
        (target.subgroup_lanes, Some(target.subgroup_lanes));
    abi.push_argument(ArgumentKind::Tensor(0));
    abi
}

fn damaged() -> Error {
    Error::invalid("the binary's `layouts` are missing or damaged; build it again")
}

fn run(
    device: &Device,
    target: &'static Target,
    binary: &Binary,
    probe: &LayoutProbe,
) -> Result<bool> {
    let [before, after] = buffers(probe, target)?;
    let mut tensor = Tensor::new("words", Element::U8, vec![Expr::Constant(before.len() as i32)]);
    tensor.writable = true;
    let mut signature = Signature::default();
    (signature.name, signature.tensors) = (probe.entry.clone(), vec![tensor]);
    let (mut program, mut entry) = (Program::new(signature), binary.entry.clone());
    entry.abi = abi(target);
    program.binaries.push((entry, Contents::Memory(binary.bytes.clone())));

    let kernel = Kernel::prepare(device, &program, Some(target), binary.entry.numerics)?;
    let words = device.upload(&before)?;
    kernel.bind(&Arguments::new().tensor("words", &words))?.run()?;
    Ok(words.download()? == after)
}
