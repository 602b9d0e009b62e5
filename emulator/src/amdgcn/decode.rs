//! Turns a kernel's text into closures, by offering each line to the decoder of each unit.

use std::collections::BTreeSet;

use super::llvm::Listed;
use super::processor::Family;
use super::syntax::Line;
use super::wave::{Machine, Wave};
use super::{access, control, fail, lanes, matrix, scalar, vector_decode};
use crate::{Class, Error, Result};

type Action = dyn Fn(&mut Wave, &mut Machine<'_>) -> Result<()> + Send + Sync;

pub struct Instruction {
    pub class: Class,
    pub action: Box<Action>,
}

/// A decoder's answer: nothing if the mnemonic is not one of its own.
pub type Decoded = Result<Option<Instruction>>;

pub fn instruction(
    class: Class,
    action: impl Fn(&mut Wave, &mut Machine<'_>) -> Result<()> + Send + Sync + 'static,
) -> Decoded {
    Ok(Some(Instruction { class, action: Box::new(action) }))
}

/// An instruction that touches only registers, and cannot fail.
pub fn simple(class: Class, action: impl Fn(&mut Wave) + Send + Sync + 'static) -> Decoded {
    instruction(class, move |wave, _| {
        action(wave);
        Ok(())
    })
}

/// Where a line stands.
pub struct Context<'a> {
    pub family: Family,
    /// The address of the line.
    pub address: u64,
    /// The address of every line, in order.
    pub addresses: &'a [u64],
}

pub fn decode(listing: &[Listed], addresses: &[u64], family: Family) -> Result<Vec<Instruction>> {
    let mut instructions = Vec::with_capacity(listing.len());
    let mut unknown = BTreeSet::new();
    let mut first_error = None;
    for (index, (listed, &address)) in listing.iter().zip(addresses).enumerate() {
        match decode_line(&listed.text, &Context { family, address, addresses }) {
            Ok(Some(instruction)) => instructions.push(instruction),
            Ok(None) => {
                let parts = listed.text.split(" :: ").map(|part| Line::parse(part).name);
                unknown.insert(parts.collect::<Vec<_>>().join(" :: "));
            }
            Err(cause) => _ = first_error.get_or_insert_with(|| locate(listing, index, &cause)),
        }
    }
    if !unknown.is_empty() {
        fail!("unknown instructions: {}", Vec::from_iter(unknown).join(", "));
    }
    first_error.map_or(Ok(instructions), Err)
}

/// Puts an instruction's place and text before the cause of an error.
#[cold]
pub fn locate(listing: &[Listed], index: usize, cause: &Error) -> Error {
    let Listed { offset, text } = &listing[index];
    Error(format!("at +{:#x}, `{text}`: {cause}", offset - listing[0].offset))
}

fn decode_line(text: &str, context: &Context<'_>) -> Decoded {
    if let Some((first, second)) = text.split_once(" :: ") {
        return vector_decode::dual([first, second], context);
    }
    let mut line = Line::parse(text);
    let decoders = [
        control::decode,
        scalar::decode,
        lanes::decode,
        access::decode,
        matrix::decode,
        vector_decode::decode,
    ];
    for decoder in decoders {
        if let Some(instruction) = decoder(&mut line, context)? {
            line.finish()?;
            return Ok(Some(instruction));
        }
    }
    Ok(None)
}
