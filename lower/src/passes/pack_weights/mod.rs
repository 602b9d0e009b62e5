//! Chooses the type and layout in which each load of weights finds them.
//!
//! The host packs weights once, so the layout is whatever suits the first reader: a lane's first
//! elements fill a vector and the lanes' vectors follow one another, or else each cooperative
//! matrix is one dense block. Loads that want the same share a copy.

mod indices;
mod uses;

use indices::{Points, weight_indices};
use tilekiln_ir::lane::Scalar;
use tilekiln_ir::layout::{Basis, Input, Layout, unit};
use tilekiln_ir::placed::{Kernel, PackedWeight, carrier};
use tilekiln_ir::signature::{BUFFER_ALIGNMENT, TENSOR_BYTES_LIMIT};
use tilekiln_ir::tile::Axis;
use tilekiln_ir::{Diagnostic, Element};
use uses::{Order, Use, Walker};

/// A cache line, so that a subgroup's vectors straddle none.
const PART_ALIGNMENT: u64 = 128;
/// The highest bit of a row or column that a block has.
const HIGHEST_BIT: u32 = 6;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (uses, mut end) = (Walker::uses(kernel), 0u64);
    for Use { load, weight, scalar, order } in uses {
        let declared = kernel.tile.signature.weights[weight as usize].element;
        let scalar = scalar.unwrap_or(carrier(kernel.target, declared));
        // Without matrix units a GEMM takes f32, which would be four times the memory of E4M3.
        let is_narrow = kernel.target.matrix_steps.is_empty()
            || kernel.notes(load).widest_bytes.is_some_and(|it| it < scalar.bytes());
        let element = match scalar {
            _ if is_narrow && matches!(order, Order::Lanes(_)) => declared,
            Scalar::F16 => Element::F16,
            Scalar::F32 => Element::F32,
            Scalar::Bool | Scalar::B8 | Scalar::B16 | Scalar::B32 => declared,
        };
        let layout = match order {
            Order::Matrix(layout) => layout,
            Order::Lanes(indices) => lane_order(&indices, element),
        };
        let is_alike = |part: &PackedWeight| {
            (part.weight, part.element, part.layout) == (weight, element, layout)
        };
        let number = kernel.packed_weights.iter().position(is_alike).unwrap_or_else(|| {
            let part = PackedWeight {
                weight,
                element,
                layout,
                offset_bytes: end.min(u64::MAX / 2).next_multiple_of(PART_ALIGNMENT),
            };
            end = part.end_bytes(&kernel.tile.signature);
            kernel.packed_weights.push(part);
            kernel.packed_weights.len() - 1
        });
        kernel.notes[load.index()].packed = Some(number as u32);
    }
    if end >= TENSOR_BYTES_LIMIT {
        let found = Diagnostic::new(format!("the kernel's packed weights take {end} bytes"));
        return Err(found.with_help("they must stay under 2 GiB; split the kernel"));
    }
    Ok(())
}

/// The layout in which a lane's first elements fill a vector, and the lanes' vectors are in order.
fn lane_order(Points { own, lanes }: &Points, element: Element) -> Layout {
    let mut bases: Vec<Basis> = Vec::new();
    let add = |bases: &mut Vec<Basis>, axis, step: i64| {
        let basis = (0..=HIGHEST_BIT).find(|bit| step == 1 << bit).map(|bit| unit(axis, bit));
        bases.extend(basis.filter(|basis| !bases.contains(basis)));
    };
    for (point, axis) in own.iter().flat_map(|point| Axis::BOTH.map(|axis| (point, axis))) {
        if element.bytes() << bases.len() < BUFFER_ALIGNMENT {
            add(&mut bases, axis, point[axis as usize] ^ own[0][axis as usize]);
        }
    }
    for (point, axis) in lanes.iter().flat_map(|point| Axis::BOTH.map(|axis| (point, axis))) {
        add(&mut bases, axis, point[axis as usize] - own[0][axis as usize]);
    }
    // A block has every bit below its highest.
    for (basis, axis) in
        bases.clone().into_iter().flat_map(|basis| Axis::BOTH.map(|axis| (basis, axis)))
    {
        (0..basis[axis as usize].checked_ilog2().unwrap_or(0))
            .for_each(|bit| add(&mut bases, axis, 1 << bit));
    }
    Layout::EMPTY.with(Input::Offset, bases)
}
