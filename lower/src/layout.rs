//! How tiles are dealt out to lanes and subgroups, and how a product meets the target's matrix
//! steps.
//!
//! A tile is a grid of equal fragments, dealt to the subgroups in turn along each axis. The
//! fragments that one subgroup gets are its *slots*. All tiles around a product use the
//! accumulator's own fragment, and each product is arranged so that this fragment is also an A
//! operand: by exchanging the instruction's operands where the hardware puts columns across lanes,
//! and by renumbering K, which B then follows, since B always comes from memory.

use tilekiln_ir::lane::{Role, Scalar, Type};
use tilekiln_ir::storage::{Axis, Bit};
use tilekiln_ir::target::{FragmentLayout, Halves, MatrixStep, StepLayouts};
use tilekiln_ir::tile::Shape;
use tilekiln_ir::{Element, Target};

/// The scalar type of an element in memory.
pub fn in_memory(element: Element) -> Scalar {
    match element {
        Element::Bool | Element::U8 | Element::E4M3 => Scalar::B8,
        Element::U16 | Element::BF16 => Scalar::B16,
        Element::U32 | Element::I32 => Scalar::B32,
        Element::F16 => Scalar::F16,
        Element::F32 => Scalar::F32,
        other => unreachable!("{other:?} has no rule here"),
    }
}

/// The scalar type of an element in a lane's values.
pub fn carrier(target: &Target, element: Element) -> Scalar {
    let multiplies_codes = target.matrix_steps.iter().any(|step| step.operand == Scalar::B8);
    match element {
        Element::Bool => Scalar::Bool,
        Element::E4M3 if !multiplies_codes => Scalar::F16,
        _ => in_memory(element),
    }
}

/// The scalar type of an element in a lane's arrays.
pub fn in_arrays(target: &Target, element: Element) -> Scalar {
    if element == Element::Bool { Scalar::B32 } else { carrier(target, element) }
}

/// Whether halves are widened to f32 on their way to E4M3.
pub fn quantises_floats(target: &Target) -> bool {
    match target.halves {
        Halves::Paired => false,
        Halves::Packed => target.e4m3_conversion_width.is_some(),
        Halves::Emulated => true,
    }
}

fn bits(axis: Axis, range: std::ops::Range<u32>) -> impl Iterator<Item = Bit> {
    range.map(move |bit| Bit(axis, bit as u8))
}

fn layout(
    lanes: impl Iterator<Item = Bit>,
    registers: impl Iterator<Item = Bit>,
) -> FragmentLayout {
    FragmentLayout { lanes: lanes.map(Some).collect(), registers: registers.collect() }
}

fn renumbered(of: &FragmentLayout, f: impl Fn(Bit) -> Bit) -> FragmentLayout {
    let lanes = of.lanes.iter().map(|bit| bit.map(&f)).collect();
    FragmentLayout { lanes, registers: of.registers.iter().copied().map(&f).collect() }
}

fn transposed(of: &FragmentLayout) -> FragmentLayout {
    renumbered(of, |Bit(axis, bit)| Bit(axis.other(), bit))
}

/// A fragment of this shape with rows across lanes, and a run of columns in each lane.
fn rows_first(lanes: u32, [rows, columns]: Shape) -> FragmentLayout {
    let run = (rows * columns / lanes).ilog2();
    let across = bits(Axis::Row, 0..rows.ilog2()).chain(bits(Axis::Column, run..columns.ilog2()));
    layout(across, bits(Axis::Column, 0..run))
}

/// A fragment in which each lane has a row of its own.
pub fn row_per_lane(target: &Target, columns: u32) -> FragmentLayout {
    rows_first(target.subgroup_lanes, [target.subgroup_lanes, columns])
}

/// A fragment for moving a tile between memories. Each lane has `run` rows and columns, and
/// neighbouring lanes have neighbouring columns.
pub fn coalesced(target: &Target, shape: Shape, run: Shape) -> FragmentLayout {
    let (lane_bits, [row, column]) = (target.subgroup_lanes.ilog2(), run.map(u32::ilog2));
    let runs = [0, 1].map(|axis| shape[axis].div_ceil(run[axis]));
    let spare = lane_bits.saturating_sub(runs[0].next_power_of_two().ilog2());
    let across = runs[1].trailing_zeros().max(spare).min(lane_bits);
    layout(
        bits(Axis::Column, column..column + across)
            .chain(bits(Axis::Row, row..row + lane_bits - across)),
        bits(Axis::Column, 0..column).chain(bits(Axis::Row, 0..row)),
    )
}

/// A step's layouts with rows across lanes and a lane's first two components in neighbouring
/// columns, and whether its operands had to be exchanged for that.
fn oriented(of: &StepLayouts) -> ([FragmentLayout; 3], bool) {
    let exchanged = of.c.registers[0].0 == Axis::Row;
    let [a, b, c] = match exchanged {
        true => [&of.b, &of.a, &of.c].map(transposed),
        false => [&of.a, &of.b, &of.c].map(Clone::clone),
    };
    if c.registers[0] == Bit(Axis::Column, 0) {
        return ([a, b, c], exchanged);
    }
    let order: Vec<Bit> = c.registers.iter().chain(c.lanes.iter().flatten()).copied().collect();
    let columns = || order.iter().filter(|bit| bit.0 == Axis::Column);
    let place = |bit: Bit| columns().position(|&b| b == bit).map_or(bit, |i| Bit(bit.0, i as u8));
    ([a, renumbered(&b, place), renumbered(&c, place)], exchanged)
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

/// The fragment of every tile around a product.
pub fn product_fragment(target: &Target) -> FragmentLayout {
    match target.matrix_steps.first() {
        Some(MatrixStep { layouts: Some(layouts), .. }) => oriented(layouts).0[2].clone(),
        Some(step) => rows_first(target.subgroup_lanes, [step.shape[0], step.shape[1]]),
        None => row_per_lane(target, 8),
    }
}

/// Which subgroup and lane hold each element of a tile. An axis of extent 1 is held by all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Distribution {
    pub fragment: FragmentLayout,
    /// Subgroups along each axis. Subgroup `s` is at `s % split[0]` and `s / split[0]`, or, if
    /// there is one along the columns, always at 0.
    pub split: [u32; 2],
}

impl Distribution {
    /// The rows or columns from one of a subgroup's slots to the next.
    pub fn period(&self, axis: Axis) -> u32 {
        self.fragment.shape()[axis as usize] * self.split[axis as usize]
    }

    /// The slots that a tile takes along each axis.
    pub fn slots(&self, shape: Shape) -> [u32; 2] {
        Axis::BOTH.map(|axis| shape[axis as usize].div_ceil(self.period(axis)))
    }

    /// Whether each lane holds the whole of this axis.
    pub fn is_local(&self, axis: Axis) -> bool {
        self.split[axis as usize] == 1 && self.fragment.lanes.iter().flatten().all(|b| b.0 != axis)
    }

    /// Whether the two deal out this axis alike.
    pub fn agrees(&self, other: &Distribution, axis: Axis) -> bool {
        let rows_agree = self.split[0] == other.split[0];
        let columns_agree = self.split[1] == other.split[1] && (rows_agree || self.split[1] == 1);
        self.fragment == other.fragment
            && if axis == Axis::Row { rows_agree } else { columns_agree }
    }

    /// The fragment of a tile of this shape: without the bits of an axis of extent 1.
    pub fn fragment_of(&self, shape: Shape) -> FragmentLayout {
        let counts = |bit: &Bit| shape[bit.0 as usize] > 1;
        FragmentLayout {
            lanes: self.fragment.lanes.iter().map(|bit| bit.filter(counts)).collect(),
            registers: self.fragment.registers.iter().copied().filter(counts).collect(),
        }
    }
}

/// What decides how a product is computed.
pub struct ProductRequest {
    pub operand: Element,
    pub depth: u32,
    pub step: Option<u32>,
    /// Whether the sum may round at other steps than those stated.
    pub half_sums: bool,
    /// Whether A should be laid out as the accumulator is, and not as the instruction likes it.
    pub chained: bool,
}

/// One step of a product, in the tile's own rows, columns and K.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product {
    /// The number of the target's matrix step, or none for plain multiply-adds.
    pub step: Option<u32>,
    /// Whether the instruction takes B first, and so computes the transposed product.
    pub exchanged: bool,
    /// Whether fragments are cooperative matrices. The layouts then serve to fill and read those.
    pub opaque: bool,
    pub a: FragmentLayout,
    pub b: FragmentLayout,
    pub c: FragmentLayout,
    pub operand: Scalar,
    pub accumulator: Scalar,
    /// For each of the instruction's bits of K, the tile's.
    pub k_order: Vec<u8>,
}

impl Product {
    pub fn choose(target: &Target, request: &ProductRequest) -> Product {
        let exact = !request.half_sums;
        let rounds_inside = request.step.filter(|&step| exact && step < request.depth);
        let serves = |step: &MatrixStep| {
            let k = step.shape[2];
            let operand = match step.operand {
                Scalar::B8 => request.operand == Element::E4M3,
                Scalar::B16 => request.operand == Element::BF16,
                _ => matches!(request.operand, Element::E4M3 | Element::F16),
            };
            // An f16 accumulator rounds at each step: `half_sums` allows that where the kernel
            // rounds nearly as often.
            let accumulator = match (step.accumulator, request.step) {
                (Scalar::F16, Some(every)) if exact => every.min(request.depth.max(k)) == k,
                (Scalar::F16, Some(every)) => every <= 64,
                (Scalar::F16, None) => false,
                _ => rounds_inside.is_none_or(|every| every % k == 0),
            };
            operand && accumulator
        };
        match target.matrix_steps.iter().position(serves) {
            Some(number) => Product::of_step(target, number, request.chained),
            None => Product::plain(target, rounds_inside.map_or(3, u32::trailing_zeros).min(3)),
        }
    }

    fn plain(target: &Target, k_bits: u32) -> Product {
        let c = product_fragment(target);
        let only = |axis| FragmentLayout {
            lanes: c.lanes.iter().map(|bit| bit.filter(|bit| bit.0 == axis)).collect(),
            registers: c.registers.iter().copied().filter(|bit| bit.0 == axis).collect(),
        };
        let (mut a, mut b) = (only(Axis::Row), only(Axis::Column));
        a.registers.to_mut().splice(0..0, bits(Axis::Column, 0..k_bits));
        b.registers.to_mut().extend(bits(Axis::Row, 0..k_bits));
        let (operand, accumulator, k_order) =
            (Scalar::F32, Scalar::F32, (0..k_bits as u8).collect());
        Product {
            step: None,
            exchanged: false,
            opaque: false,
            a,
            b,
            c,
            operand,
            accumulator,
            k_order,
        }
    }

    fn of_step(target: &Target, number: usize, chained: bool) -> Product {
        let MatrixStep { shape: [_, n, k], operand, accumulator, layouts, .. } =
            target.matrix_steps[number];
        let ([a, b, c], exchanged) = layouts.map(oriented).unwrap_or_else(|| {
            let c = product_fragment(target);
            let mut a = c.clone();
            a.registers.to_mut().extend(bits(Axis::Column, n.ilog2()..k.ilog2()));
            (
                [a, transposed(&rows_first(target.subgroup_lanes, [n, k])), c],
                target.lanes_hold_columns,
            )
        });
        let k_order = match chained && layouts.is_some() {
            true => chained_order(&a, &c),
            false => (0..k.ilog2() as u8).collect(),
        };
        let reorder = |of, k_axis| {
            renumbered(
                of,
                |bit| if bit.0 == k_axis { Bit(k_axis, k_order[bit.1 as usize]) } else { bit },
            )
        };
        let (a, b) = (reorder(&a, Axis::Column), reorder(&b, Axis::Row));
        let (step, opaque) = (Some(number as u32), layouts.is_none());
        Product { step, exchanged, opaque, a, b, c, operand, accumulator, k_order }
    }

    /// The products in one step.
    pub fn depth(&self) -> u32 {
        1 << self.k_order.len()
    }

    pub fn layout(&self, role: Role) -> &FragmentLayout {
        match role {
            Role::A => &self.a,
            Role::B => &self.b,
            Role::Accumulator => &self.c,
        }
    }

    /// The type of a fragment.
    pub fn ty(&self, role: Role) -> Type {
        let scalar = if role == Role::Accumulator { self.accumulator } else { self.operand };
        let layout = self.layout(role);
        if !self.opaque {
            return Type::Vector(scalar, layout.components() as u8);
        }
        let (role, shape) = exchanged_if(self.exchanged, role, layout.shape().map(|n| n as u8));
        Type::Matrix(role, scalar, shape)
    }

    /// How to make an A fragment from tiles laid out as the accumulator is: the layout to read
    /// them in, and the bit of the lane's number, if any, across which to fetch the upper half.
    pub fn chaining(&self) -> Option<(FragmentLayout, Option<usize>)> {
        if self.depth() < self.c.shape()[1] {
            return None;
        }
        let mut own = self.a.clone();
        let apart: Vec<usize> =
            (0..own.lanes.len()).filter(|&i| own.lanes[i] != self.c.lanes[i]).collect();
        match apart[..] {
            [] => Some((own, None)),
            [i] if own.lanes[i].is_none() && own.registers.last().copied() == self.c.lanes[i] => {
                own.lanes.to_mut()[i] = own.registers.to_mut().pop();
                Some((own, Some(i)))
            }
            _ => None,
        }
    }
}

/// The order of K in which the lanes of `a` hold the columns that those of `c` do.
fn chained_order(a: &FragmentLayout, c: &FragmentLayout) -> Vec<u8> {
    let column = |bit: &Bit| (bit.0 == Axis::Column).then_some(bit.1);
    let mut order = vec![None; a.shape()[1].ilog2() as usize];
    for (of_a, of_c) in a.lanes.iter().zip(c.lanes.iter()) {
        if let Some(k) = of_a.as_ref().and_then(column) {
            order[usize::from(k)] = of_c.as_ref().and_then(column);
        }
    }
    // The accumulator's own registers come first, so that its pairs stay pairs.
    let mut free: Vec<u8> = c.registers.iter().filter_map(column).collect();
    let rest =
        (0..order.len() as u8).rev().filter(|b| !order.contains(&Some(*b)) && !free.contains(b));
    free.extend(rest.collect::<Vec<u8>>());
    let mut free = free.into_iter();
    order.into_iter().filter_map(|bit| bit.or_else(|| free.next())).collect()
}
