//! What no comparison with the interpreter shows: the mistakes that it shares, and data on which
//! there is nothing to compare. Each fails a check, unless the output declares it as intended.

use super::{Reference, coordinates};
use crate::data::{self, Case, npy};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::fmt;
use tilekiln_interpret::{Audit, IdleLoop, Interpreter, Race};
use tilekiln_ir::signature::Intent;
use tilekiln_ir::{Location, tile};

#[derive(Clone, Serialize)]
pub struct Finding {
    /// The declaration that would accept it.
    pub kind: Intent,
    /// The output that needs the declaration.
    pub tensor: String,
    pub location: Option<Location>,
    pub message: String,
    help: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`: {}", self.tensor, self.message)?;
        self.location.iter().try_for_each(|location| write!(f, ", at {location}"))?;
        write!(f, "\n      help: {}", self.help)
    }
}

/// Nothing, if the output intends it.
fn finding(
    ir: &tile::Kernel,
    (kind, number): (Intent, usize),
    message: String,
    location: Option<Location>,
) -> Option<Finding> {
    let (tensor, word) = (&ir.signature.tensors[number], kind.name());
    let fix = match kind {
        Intent::Race => {
            "a GPU runs workgroups in any order; give each its own elements, add with \
             `atomic_add`, or use a second kernel"
        }
        Intent::Unwritten => "store to every element",
        _ => "give the inputs other `synthetic` values, add a test case, or use `--in`",
    };
    let help = format!(
        "{fix}. If this is meant, give `{}` `intended = [\"{word}\"]`, or in Rust \
         `#[intended({word})]`",
        tensor.name
    );
    let found = Finding { kind, tensor: tensor.name.clone(), location, message, help };
    (!tensor.intended.contains(&kind)).then_some(found)
}

/// Gives each reference its findings, and its racing elements. An edge case may well show little, so
/// a check is vacuous only if all cases are.
pub fn examine(ir: &tile::Kernel, references: &mut [Reference]) -> Result<()> {
    ensure!(
        data::outputs(&ir.signature).next().is_some(),
        "{} has no output, so there is nothing to check; store to a tensor with `output = true`",
        ir.signature.name
    );
    let (interpreter, mut idle_in_all) = (Interpreter::new(ir)?, None::<Vec<IdleLoop>>);
    for reference in &mut *references {
        let Case { sizes, tensors, weights, .. } = &reference.case;
        let mut tensors = tensors.clone();
        let mut tensors: Vec<_> = tensors.iter_mut().map(Vec::as_mut_slice).collect();
        let weights: Vec<_> = weights.iter().map(Vec::as_slice).collect();
        let audit = interpreter.audit(&sizes.scalar_bits, &mut tensors, &weights)?;
        reference.findings = mistakes(ir, &reference.case, &audit);
        let idle = idle_in_all.get_or_insert_with(|| audit.idle_loops.clone());
        idle.retain(|one| audit.idle_loops.contains(one));
        reference.racing = audit.tensors.into_iter().map(|tensor| tensor.racing).collect();
    }
    let (mut idle, counters) = (idle_in_all.unwrap_or_default(), compiled_counters(ir));
    idle.retain(|one| counters.contains(&one.counter));
    let vacuous = vacuous(ir, references, &idle);
    references.iter_mut().for_each(|reference| reference.findings.extend(vacuous.clone()));
    Ok(())
}

/// Those of every loop but the ones in a branch that a specialised kernel never takes.
fn compiled_counters(ir: &tile::Kernel) -> Vec<tile::Value> {
    let (mut kernel, mut counters) = (ir.clone(), Vec::new());
    tilekiln_lower::passes::specialise(&mut kernel);
    kernel.body.walk(&mut |inst| {
        counters.extend(inst.op.blocks().iter().filter_map(|it| it.params.first()))
    });
    counters
}

fn mistakes(ir: &tile::Kernel, case: &Case, audit: &Audit) -> Vec<Finding> {
    let mut found = Vec::new();
    for (number, tensor) in audit.tensors.iter().enumerate() {
        let place = |element| {
            let at = coordinates(element, &case.stored_shape(&ir.signature, number));
            format!("the element at {at:?}")
        };
        if let Some(Race { element, both_store, location, .. }) = &tensor.race {
            let what = match both_store {
                true => "gets different values from two workgroups",
                false => "is stored by one workgroup and used by another",
            };
            let message = format!("{} {what}", place(*element));
            found.extend(finding(ir, (Intent::Race, number), message, location.clone()));
        }
        // An output that the kernel reads is updated in place.
        // A strided one has gaps.
        let is_dense = !ir.signature.tensors[number].storage.is_strided();
        if let Some(element) = tensor.unwritten.filter(|_| is_dense && !ir.reads(number)) {
            let message = place(element) + " is never written";
            found.extend(finding(ir, (Intent::Unwritten, number), message, None));
        }
    }
    found
}

fn vacuous(ir: &tile::Kernel, references: &[Reference], idle: &[IdleLoop]) -> Vec<Finding> {
    let is_empty = |number: usize| references.iter().all(|one| one.tensors[number].is_empty());
    let all_are_empty = data::outputs(&ir.signature).all(is_empty);
    let of_output = |number: usize| {
        let element = ir.signature.tensors[number].element;
        let mut values =
            references.iter().flat_map(|one| npy::decode(element, &one.tensors[number]));
        let (cause, location) = if all_are_empty {
            ("it has no elements", None)
        } else if let Some(idle) = idle.iter().find(|one| one.outputs.contains(&number)) {
            ("it depends on a loop that never runs", Some(idle.location.clone()))
        } else if !is_empty(number) && !values.any(f64::is_finite) {
            ("all of its reference is NaN or infinite", None)
        } else {
            return None;
        };
        let message = format!("on this data the check shows nothing, since {cause}");
        finding(ir, (Intent::Vacuous, number), message, location)
    };
    data::outputs(&ir.signature).filter_map(of_output).collect()
}
