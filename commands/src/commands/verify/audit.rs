//! Mistakes of a kernel that the interpreter shares, so that no comparison with it shows them.
//!
//! They are warnings, since a kernel may mean them: a scatter's caller may not care which value wins.

use super::coordinates;
use crate::data::{Case, synthetic};
use anyhow::Result;
use tilekiln_ir::interpret::{Interpreter, Race};
use tilekiln_ir::tile;

#[derive(Default)]
pub struct Findings {
    pub race: Option<String>,
    pub unwritten: Option<String>,
}

/// The first of each kind in `cases`.
pub fn findings<'a>(ir: &tile::Kernel, cases: impl Iterator<Item = &'a Case>) -> Result<Findings> {
    let (signature, interpreter) = (&ir.signature, Interpreter::new(ir)?);
    let mut found = Findings::default();
    for case in cases {
        let mut tensors = case.tensors.clone();
        let mut tensors: Vec<_> = tensors.iter_mut().map(Vec::as_mut_slice).collect();
        let weights: Vec<_> = case.weights.iter().map(Vec::as_slice).collect();
        let audit = interpreter.audit(&case.sizes.scalar_bits, &mut tensors, &weights)?;
        let place = |tensor: usize, element| {
            let at = coordinates(element, &case.stored_shape(signature, tensor));
            format!("`{}`: the element at {at:?}", signature.tensors[tensor].name)
        };
        let race = audit.race.map(|Race { tensor, element, both_store, location, .. }| {
            let what = match both_store {
                true => "gets different values from two workgroups",
                false => "is stored by one workgroup and used by another",
            };
            format!(
                "{} {what}, at {}\n  help: a GPU runs workgroups in any order; give each its own \
                 elements, add with `atomic_add`, or use a second kernel",
                place(tensor, element),
                location.as_ref().unwrap_or(&ir.location)
            )
        });
        let mut pure =
            audit.unwritten.iter().enumerate().filter(|(n, _)| !synthetic::reads(ir, *n));
        let unwritten = pure.find_map(|(tensor, &element)| Some(place(tensor, element?)));
        found.race = found.race.or(race);
        found.unwritten = found.unwritten.or(unwritten.map(|place| place + " is never written"));
    }
    Ok(found)
}
