//! How a GEMM meets the target's MMA instructions.
//!
//! All tiles around a GEMM use the accumulator's own fragment, and the GEMM is arranged so that
//! this fragment is also an A operand: by exchanging the instruction's operands where the hardware
//! puts columns across lanes, and by permuting K, which B then follows, since B always comes from
//! memory.

use crate::lane::{Role, Scalar, Type};
use crate::layout::{Basis, Input, Layout, ZERO, unit, units};
use crate::target::{MatrixStep, StepLayouts};
use crate::tile::{Axis, Shape};
use crate::{Element, Target};

/// One step of a GEMM, in the tile's own rows, columns and K.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mma {
    /// The number of the target's MMA instruction, or none for plain multiply-adds.
    pub step: Option<u32>,
    /// For each of the instruction's bits of K, the tile's.
    pub k_order: Vec<u32>,
    /// Into how many equal parts subgroups split K. With several, the accumulator has a band of rows
    /// for each part, which is A's rows rounded up to whole fragments.
    pub split_k: u32,
    /// Whether the instruction takes B first, and so computes the transposed product.
    pub exchanged: bool,
    /// Whether fragments are cooperative matrices. The layouts then serve to fill and read those.
    pub opaque: bool,
    /// The type of A and B.
    pub operand: Scalar,
    /// The type of the accumulator.
    pub accumulator: Scalar,
    /// What A and B mean, and the accumulator.
    elements: [Element; 2],
    layouts: [Layout; 3],
}

impl Mma {
    /// The step of this number, with K in an order that permutes its bits. Plain multiply-adds take
    /// as many bits as the order has.
    pub fn new(target: &Target, step: Option<u32>, k_order: Vec<u32>) -> Mma {
        let (c, k_bits) = (Mma::fragment(target), k_order.len() as u32);
        let known = step.map(|number| &target.matrix_steps[number as usize]);
        let ([a, b, c], exchanged) = match known {
            None => {
                // A lane reads the rows of A, and the columns of B, that it has in the accumulator.
                let [a, b] = [[2, 1], [1, 2]].map(|shape| c.fragment_of(shape));
                let own = |of: &Layout| of.bases(Input::Register).to_vec();
                let a = a.with(Input::Register, units(Axis::Column, 0..k_bits).chain(own(&a)));
                let b =
                    b.with(Input::Register, own(&b).into_iter().chain(units(Axis::Row, 0..k_bits)));
                ([a, b, c], false)
            }
            Some(MatrixStep { layouts: Some(layouts), .. }) => oriented(layouts),
            Some(step) => {
                let (n, k) = (c.period(Axis::Column), step.shape[2]);
                let own = c.bases(Input::Register).iter().copied();
                let a =
                    c.with(Input::Register, own.chain(units(Axis::Column, n.ilog2()..k.ilog2())));
                let b = rows_across_lanes(target.subgroup_lanes, [n, k]).transposed();
                ([a, b, c], target.lanes_hold_columns)
            }
        };
        let permuted =
            |k: u32| k_order.iter().enumerate().map(|(bit, to)| (k >> bit & 1) << to).sum();
        let layouts = [a.then(|[m, k]| [m, permuted(k)]), b.then(|[k, n]| [permuted(k), n]), c];
        let elements = known.map_or([Element::F32; 2], |it| [it.operand, it.accumulator]);
        let [operand, accumulator] = elements.map(Scalar::of);
        let opaque = known.is_some_and(|step| step.layouts.is_none());
        Mma {
            step,
            k_order,
            split_k: 1,
            exchanged,
            opaque,
            operand,
            accumulator,
            elements,
            layouts,
        }
    }

    /// The fragment of every tile around a GEMM.
    pub fn fragment(target: &Target) -> Layout {
        match target.matrix_steps.first() {
            Some(MatrixStep { layouts: Some(layouts), .. }) => oriented(layouts).0[2],
            Some(&MatrixStep { shape: [m, n, _], .. }) => {
                let shape = if target.lanes_hold_columns { [n, m] } else { [m, n] };
                rows_across_lanes(target.subgroup_lanes, shape)
            }
            None => Mma::row_per_lane(target, 8),
        }
    }

    /// A fragment in which each lane has a row of its own.
    pub fn row_per_lane(target: &Target, columns: u32) -> Layout {
        rows_across_lanes(target.subgroup_lanes, [target.subgroup_lanes, columns])
    }

    /// The K of one step.
    pub fn depth(&self) -> u32 {
        1 << self.k_order.len()
    }

    /// The rows of each band of the accumulator, where subgroups split K.
    pub fn band_rows(&self, rows_of_a: u32) -> u32 {
        rows_of_a.next_multiple_of(self.layout(Role::Accumulator).period(Axis::Row))
    }

    /// The layout of a fragment.
    pub fn layout(&self, role: Role) -> &Layout {
        &self.layouts[role as usize]
    }

    /// The type of a fragment.
    pub fn ty(&self, role: Role) -> Type {
        let element = self.elements[usize::from(role == Role::Accumulator)];
        let layout = self.layout(role);
        if !self.opaque {
            return Type::Vector(Scalar::of(element), layout.components() as u8);
        }
        let (role, shape) =
            Mma::exchanged_if(self.exchanged, role, layout.shape().map(|n| n as u8));
        Type::Matrix(role, element, shape)
    }

    /// The role and shape that a matrix has in the transposed product, if `exchanged`.
    pub fn exchanged_if(exchanged: bool, role: Role, [rows, columns]: [u8; 2]) -> (Role, [u8; 2]) {
        match role {
            _ if !exchanged => (role, [rows, columns]),
            Role::A => (Role::B, [columns, rows]),
            Role::B => (Role::A, [columns, rows]),
            Role::Accumulator => (role, [columns, rows]),
        }
    }

    /// How to make an A fragment from tiles laid out as the accumulator is: the layout to read
    /// them in, and the bit of the lane's number, if any, across which to fetch the upper half.
    pub fn chaining(&self) -> Option<(Layout, Option<usize>)> {
        let [a, _, c] = &self.layouts;
        if self.depth() < c.period(Axis::Column) {
            return None;
        }
        let (lanes, wanted) = (a.bases(Input::Lane), c.bases(Input::Lane));
        let apart: Vec<usize> = (0..lanes.len()).filter(|&bit| lanes[bit] != wanted[bit]).collect();
        let (last, lower) = a.bases(Input::Register).split_last()?;
        match apart[..] {
            [] => Some((*a, None)),
            [bit] if lanes[bit] == ZERO && *last == wanted[bit] => {
                Some((Layout::fragment(lower, wanted), Some(bit)))
            }
            _ => None,
        }
    }
}

/// A fragment of this shape with rows across lanes, and a run of columns in each lane.
fn rows_across_lanes(lanes: u32, [rows, columns]: Shape) -> Layout {
    let run = (rows * columns / lanes).ilog2();
    let across = units(Axis::Row, 0..rows.ilog2()).chain(units(Axis::Column, run..columns.ilog2()));
    Layout::EMPTY.with(Input::Register, units(Axis::Column, 0..run)).with(Input::Lane, across)
}

/// An instruction's layouts with rows across lanes and a lane's first two components in
/// neighbouring columns, and whether its operands had to be exchanged for that.
fn oriented(of: &StepLayouts) -> ([Layout; 3], bool) {
    let exchanged = of.c.bases(Input::Register)[0][0] != 0;
    let [a, b, c] = match exchanged {
        true => [of.b, of.a, of.c].map(Layout::transposed),
        false => [of.a, of.b, of.c],
    };
    if c.bases(Input::Register)[0] == unit(Axis::Column, 0) {
        return ([a, b, c], exchanged);
    }
    let all = c.bases(Input::Register).iter().chain(c.bases(Input::Lane));
    let order: Vec<Basis> = all.copied().filter(|basis| basis[1] != 0).collect();
    let renumber = |basis: Basis| {
        order.iter().position(|&it| it == basis).map_or(basis, |bit| unit(Axis::Column, bit as u32))
    };
    ([a, b.then(renumber), c.then(renumber)], exchanged)
}
