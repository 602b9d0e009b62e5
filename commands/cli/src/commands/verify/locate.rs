//! Finds where a failed check goes wrong: it runs the kernel again with its tiles traced, on the
//! device and in the interpreter, and compares them in the order in which a workgroup makes them.

use super::{explain, run};
use crate::data::Case;
use crate::data::compare::Difference;
use crate::phases::trace::{self, Array};
use anyhow::Result;
use serde::Serialize;
use std::fmt;
use tilekiln_driver::Location;
use tilekiln_ir::Numerics;
use tilekiln_ir::signature::Tolerance;
use tilekiln_runtime::{Device, Kernel, LoadOptions};

/// The first traced tile that differs.
#[derive(Serialize)]
pub struct Divergence {
    tile: String,
    location: Location,
    /// The round of each repeat around it, outermost first.
    rounds: Vec<(String, u32)>,
    /// How it differs, over all workgroups. Coordinates are those of `run --trace`, less the rounds.
    difference: String,
}

/// `kernel` is `source` on the device. Floats may differ by `tolerance`, and integers not at all.
pub fn first_difference(
    source: &tilekiln_dsl::Kernel,
    kernel: &Kernel,
    mut case: Case,
    tolerance: Tolerance,
) -> Result<Option<Divergence>> {
    let (entry, arrays) = trace::traced(source, &mut case)?;
    let options = LoadOptions::new().numerics(kernel.numerics());
    let options = kernel.target().into_iter().fold(options, LoadOptions::target);
    let found = run(&kernel.device().load(&entry.program, &options)?, case.clone())?;
    let exact = LoadOptions::new().numerics(Numerics::Exact);
    let expected = run(&Device::open("cpu")?.load(&entry.program, &exact)?, case)?;
    Ok(first_among(&arrays, [&found, &expected], tolerance))
}

/// `runs` has the tensors that the device left, and the interpreter's.
pub fn first_among(
    arrays: &[Array],
    runs: [&[Vec<u8>]; 2],
    tolerance: Tolerance,
) -> Option<Divergence> {
    let differing = arrays.iter().flat_map(|array| array.rounds().map(move |round| (array, round)));
    let differing = differing.filter_map(|(array, round)| {
        let [found, expected] = runs.map(|all| array.of_round(all, &round.numbers));
        let difference = Difference::between(array.element, &found, &expected);
        let tolerance = if array.element.is_float() { tolerance } else { Tolerance::new(0.0, 0.0) };
        (!difference.is_within(tolerance)).then_some((round, array, difference, tolerance))
    });
    let first = differing.min_by(|a, b| a.0.moment.cmp(&b.0.moment));
    first.map(|(round, array, difference, tolerance)| {
        let Array { name, location, counters, .. } = array;
        Divergence {
            tile: name.clone(),
            location: location.clone(),
            rounds: counters.iter().cloned().zip(round.numbers).collect(),
            difference: explain(&difference, tolerance, &array.shape_of_round()),
        }
    })
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the first traced tile that differs is `{}`, at {}", self.tile, self.location)?;
        for (counter, number) in &self.rounds {
            write!(f, ", in round {number} of `{counter}`")?;
        }
        write!(f, ":\n      {}", self.difference)
    }
}
