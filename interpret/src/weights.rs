//! Packs a binary's weights, after running the kernels that prepare some of them.
//!
//! An ABI may come from a manifest on disk, so a preparation is checked first. It has no loop, and no
//! more workgroups than its result has elements.

use crate::Interpreter;
use tilekiln_ir::abi::Abi;
use tilekiln_ir::signature::{Signature, TENSOR_BYTES_LIMIT, Weight};
use tilekiln_ir::{Diagnostic, input, pack, tile};

/// The packed weights that `abi` describes, from row-major `weights` in the signature's order.
pub fn pack_weights(
    signature: &Signature,
    abi: &Abi,
    weights: &[&[u8]],
) -> Result<Vec<u8>, Diagnostic> {
    let (mut extended, mut prepared) = (signature.clone(), Vec::new());
    for text in &abi.preparations {
        let (weight, bytes) = prepare(text, signature, weights).map_err(|error| {
            Diagnostic::new(format!("cannot prepare the weights: {}", error.message))
                .with_help("build the kernel again")
        })?;
        extended.weights.push(weight);
        prepared.push(bytes);
    }
    let all: Vec<_> = weights.iter().copied().chain(prepared.iter().map(Vec::as_slice)).collect();
    pack::pack_weights(&extended, abi, &all)
}

fn prepare(
    text: &str,
    signature: &Signature,
    weights: &[&[u8]],
) -> Result<(Weight, Vec<u8>), Diagnostic> {
    let kernel = tile::parse(text)?;
    let (interpreter, own) = (Interpreter::new(&kernel)?, &kernel.signature);
    let unfit = || Diagnostic::new("this is no preparation of them");
    let [out] = &own.tensors[..] else { return Err(unfit()) };
    let (grid, bytes) = (own.grid(&[])?, own.tensor_bytes(out, &[])?);
    let has_blocks = kernel.body.insts.iter().any(|inst| !inst.op.blocks().is_empty());
    if has_blocks || bytes >= TENSOR_BYTES_LIMIT || grid[1..] != [1, 1] || bytes < grid[0].into() {
        return Err(unfit());
    }
    let sources = own.weights.iter().map(|wanted| {
        let mut given = signature.weights.iter().zip(weights);
        given.find(|(weight, _)| weight.name == wanted.name).map(|(_, bytes)| *bytes)
    });
    let sources = sources.collect::<Option<Vec<_>>>().ok_or_else(unfit)?;
    let mut data =
        input::filled(0, bytes as usize).map_err(|cause| Diagnostic::new(cause.to_string()))?;
    interpreter.run(&[], &mut [&mut data], &sources)?;
    Ok((Weight::new(&out.name, out.element, own.extents(out, &[])?), data))
}
