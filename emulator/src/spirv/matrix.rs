//! Cooperative matrices (SPV_KHR_cooperative_matrix), at subgroup scope.
//!
//! A matrix is spread over the lanes' registers as the device's [`Layouts`](super::Layouts) say.
//! A product sums in f64, adds C, and rounds once, unless the device has
//! [`MatrixSums::Inexact`].

use std::cell::Cell;
use std::sync::Arc;

use rspirv::spirv::{CooperativeMatrixOperands, CooperativeMatrixUse as Use, Op, Scope};

use super::access::{check_alignment, promised_alignment};
use super::decoder::{Decoder, Value};
use super::machine::Context;
use super::number::{Codec, read, signed, write};
use super::parse::Instruction;
use super::{MatrixConfiguration, Number, ensure, fail};
use crate::adder::Adder;
use crate::float::{BF16, E4M3, E5M2, F16};
use crate::{Class, MatrixSums, Result};

/// Columns of a product that are summed side by side.
const STRIP: usize = 4;

/// How one matrix type lies in registers.
pub(super) struct Fragment {
    role: Use,
    rows: usize,
    columns: usize,
    number: Number,
    lanes: usize,
    /// For each element in row-major order, `component * lanes + lane`.
    slots: Vec<usize>,
    /// Each slot that repeats another, and that one.
    copies: Vec<[usize; 2]>,
}

impl Fragment {
    /// The elements that each lane holds.
    pub fn components(&self) -> usize {
        (self.slots.len() + self.copies.len()) / self.lanes
    }

    /// For each lane, the row and column of one of its components.
    pub fn places(&self, component: usize) -> Vec<[usize; 2]> {
        let place = |slot: usize| {
            let first = self.copies.iter().find(|it| it[0] == slot).map_or(slot, |it| it[1]);
            let element = self.slots.iter().position(|&it| it == first).unwrap_or_default();
            [element / self.columns, element % self.columns]
        };
        (0..self.lanes).map(|lane| place(component * self.lanes + lane)).collect()
    }

    fn fill_copies(&self, cells: &[Cell<u64>]) {
        self.copies.iter().for_each(|&[copy, first]| cells[copy].set(cells[first].get()));
    }

    fn check_copies(&self, cells: &[Cell<u64>]) -> Result<()> {
        let differs = self.copies.iter().find(|&&[copy, first]| cells[copy] != cells[first]);
        let Some([copy, first]) = differs.map(|slots| slots.map(|slot| slot % self.lanes)) else {
            return Ok(());
        };
        fail(format!("lane {copy} must repeat lane {first}'s part of a {:?}", self.role))
    }

    fn cells<'a>(&self, context: &Context<'a>, row: usize) -> &'a [Cell<u64>] {
        context.rows(row, self.components())
    }
}

/// One step of SplitMix64.
fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// A matrix operand of a product.
struct Factor {
    row: usize,
    fragment: Arc<Fragment>,
    /// None for integers.
    codec: Option<Codec>,
    is_signed: bool,
}

impl Factor {
    fn new(value: &Value, is_signed: bool) -> Result<Factor> {
        let (fragment, codec) = (value.ty.fragment()?.clone(), value.ty.number.codec().ok());
        Ok(Factor { row: value.row, fragment, codec, is_signed })
    }

    /// Reads the elements in row-major order.
    fn gather(&self, cells: &[Cell<u64>], values: &mut [f64]) {
        let (slots, bits) = (&self.fragment.slots[..values.len()], self.fragment.number.bits());
        for index in 0..values.len() {
            let code = cells[slots[index]].get();
            values[index] = match self.codec {
                Some(codec) => codec.decode(code),
                None if self.is_signed => signed(code, bits) as f64,
                None => code as f64,
            };
        }
    }

    fn scatter(&self, cells: &[Cell<u64>], values: &[f64]) {
        let mask = self.fragment.number.mask();
        for (&slot, &value) in self.fragment.slots.iter().zip(values) {
            cells[slot].set(match self.codec {
                Some(codec) => codec.encode(value),
                None => value as i64 as u64 & mask,
            });
        }
    }
}

/// Adds `a` times `b` to `c`. All are row-major, and `n` is a multiple of [`STRIP`].
fn multiply_add(a: &[f64], b: &[f64], c: &mut [f64], n: usize, k: usize) {
    let (b, strips) = (b.as_chunks::<STRIP>().0, n / STRIP);
    for (a, c) in a.chunks_exact(k).zip(c.chunks_exact_mut(n)) {
        for (strip, c) in c.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
            let (mut sum, mut at) = ([0.0; STRIP], strip);
            for &a in a {
                let b = &b[at];
                sum = [sum[0] + a * b[0], sum[1] + a * b[1], sum[2] + a * b[2], sum[3] + a * b[3]];
                at = at.wrapping_add(strips);
            }
            *c = [c[0] + sum[0], c[1] + sum[1], c[2] + sum[2], c[3] + sum[3]];
        }
    }
}

/// As [`multiply_add`], with the errors of `adder`.
fn multiply_add_with(adder: Adder, a: &[f64], b: &[f64], c: &mut [f64], n: usize, k: usize) {
    for at in 0..n {
        let column: Vec<f64> = b[at..].iter().step_by(n).copied().collect();
        for (a, c) in a.chunks_exact(k).zip(c.chunks_exact_mut(n)) {
            c[at] = adder.dot(a, &column, c[at]);
        }
    }
}

/// None for operands that real units add exactly.
fn inexact_adder(operand: Number, accumulator: Number) -> Option<Adder> {
    let format = match operand {
        Number::F16 => F16,
        Number::Bf16 => BF16,
        Number::E4M3 => E4M3,
        Number::E5M2 => E5M2,
        Number::Bool | Number::Int(_) | Number::F32 => return None,
    };
    Some(Adder::least_exact([format; 2], accumulator == Number::F16))
}

impl Decoder<'_> {
    /// The layout of an `OpTypeCooperativeMatrixKHR`, which the device must list.
    pub fn fragment(&self, i: &Instruction, number: Number) -> Result<Fragment> {
        let literal = |index| Ok(self.literal(i.word(index)?)? as u32);
        let (scope, rows, columns) = (literal(1)?, literal(2)?, literal(3)?);
        ensure!(scope == Scope::Subgroup as u32, "only subgroup scope is emulated");
        let Some(role) = Use::from_u32(literal(4)?) else { return fail("the use is unknown") };
        let listed = &self.device.matrices;
        let ty = |c: &MatrixConfiguration| match role {
            Use::MatrixAKHR => (c.m, c.k, c.operand),
            Use::MatrixBKHR => (c.k, c.n, c.operand),
            Use::MatrixAccumulatorKHR => (c.m, c.n, c.accumulator),
        };
        ensure!(
            listed.iter().any(|configuration| ty(configuration) == (rows, columns, number)),
            "the device does not list a {rows}x{columns} {role:?} of {number:?}; it has {listed:?}"
        );
        let (rows, columns, lanes) = (rows as usize, columns as usize, self.program.lanes);
        let sides = [rows, columns]
            .iter()
            .all(|side| side.is_power_of_two() && (STRIP..=256).contains(side));
        ensure!(
            sides && rows * columns >= lanes,
            "{rows}x{columns} cannot be spread over {lanes} lanes"
        );
        let name = format!("{role:?} {rows} {columns} {number:?}");
        let key = name.bytes().fold(mix(self.device.seed), |key, byte| mix(key ^ u64::from(byte)));
        let (mut slots, mut copies) = (Vec::from_iter(0..rows * columns), Vec::new());
        slots.sort_by_key(|&slot| mix(key ^ slot as u64));
        let (layouts, mut is_placed) = (self.device.layouts, vec![false; slots.len()]);
        for slot in 0..slots.len() * layouts.copies(role) {
            let Some((row, column)) = layouts.element(role, slot % lanes, slot / lanes) else {
                break;
            };
            ensure!(row < rows && column < columns, "{layouts:?} has no {name} for {lanes} lanes");
            let element = row * columns + column;
            match std::mem::replace(&mut is_placed[element], true) {
                true => copies.push([slot, slots[element]]),
                false => slots[element] = slot,
            }
        }
        let is_whole = copies.len() == slots.len() * (layouts.copies(role) - 1);
        ensure!(is_whole, "{layouts:?} has no {name} for {lanes} lanes");
        Ok(Fragment { role, rows, columns, number, lanes, slots, copies })
    }

    pub fn matrix(&mut self, i: &Instruction) -> Result<()> {
        match i.place.op {
            Op::CooperativeMatrixLengthKHR => {
                return self.define(i, [self.ty(i.word(0)?)?.fragment()?.components() as u64]);
            }
            Op::CooperativeMatrixLoadKHR => {
                let result = self.result(i)?;
                self.transfer_matrix::<false>(i, &result, 1)?;
            }
            Op::CooperativeMatrixStoreKHR => {
                self.transfer_matrix::<true>(i, &self.operand(i, 1)?, 2)?;
            }
            Op::CooperativeMatrixMulAddKHR => self.product(i)?,
            Op::CooperativeMatrixConvertNV => {
                let source = self.operand(i, 0)?;
                return self.rearrange(i, source.row, source.ty.fragment()?.clone());
            }
            Op::CooperativeMatrixPerElementOpNV => return self.per_element(i),
            _ => return self.composite(i),
        }
        self.require_all_lanes();
        Ok(())
    }

    /// Loads or stores `matrix`. The stride and the memory operands follow operand `layout`.
    fn transfer_matrix<const STORE: bool>(
        &mut self,
        i: &Instruction,
        matrix: &Value,
        layout: usize,
    ) -> Result<()> {
        let (pointer, space, pointee) = self.pointer(i)?;
        let (row, fragment) = (matrix.row, matrix.ty.fragment()?.clone());
        let Fragment { rows, columns, .. } = *fragment;
        // The slots in the order of memory, where a line is a row or a column.
        let (line_length, slots) = match self.literal(i.word(layout)?)? {
            0 => (columns, fragment.slots.clone()),
            1 => {
                let slot = |index: usize| fragment.slots[index % rows * columns + index / rows];
                (rows, (0..rows * columns).map(slot).collect())
            }
            other => return fail(format!("layout {other} is neither row- nor column-major")),
        };
        let (stride, unit_bytes) = (self.scalar(i, layout + 1)?, pointee.bytes);
        let size = fragment.number.bytes() as usize;
        // VUID-RuntimeSpirv-OpCooperativeMatrixLoadKHR-08986.
        let needed = (line_length * size).min(16) as u64;
        let alignment_bytes = promised_alignment(i.words_from(layout + 2))?.max(needed);
        self.emit(i, space.class(), move |context| {
            let mut address = context.uniform(pointer, "pointer")?;
            let stride_bytes = context.uniform(stride, "stride")?.wrapping_mul(unit_bytes);
            check_alignment(address, alignment_bytes)?;
            ensure!(
                stride_bytes % needed == 0,
                "the stride of {stride_bytes} bytes is not aligned to {needed}"
            );
            ensure!(!STORE || stride_bytes > 0, "the stride of a store must not be 0");
            let cells = fragment.cells(context, row);
            for line in slots.chunks_exact(line_length) {
                if STORE {
                    let bytes = context.storage.bytes_mut(space, address, line_length * size)?;
                    for (bytes, &slot) in bytes.chunks_exact_mut(size).zip(line) {
                        write(bytes, cells[slot].get());
                    }
                } else {
                    let bytes = context.storage.bytes(space, address, line_length * size)?;
                    for (bytes, &slot) in bytes.chunks_exact(size).zip(line) {
                        cells[slot].set(read(bytes));
                    }
                }
                address = address.wrapping_add(stride_bytes);
            }
            if !STORE {
                fragment.fill_copies(cells);
            }
            Ok(())
        })
    }

    fn product(&mut self, i: &Instruction) -> Result<()> {
        let flags = i.word(3).unwrap_or(0);
        let saturates = flags & CooperativeMatrixOperands::SATURATING_ACCUMULATION_KHR.bits() != 0;
        ensure!(!saturates, "the device does not list saturating accumulation");
        // The low bits of the flags say whether A, B and C are signed.
        let factor = |index| Factor::new(&self.operand(i, index)?, flags >> index & 1 == 1);
        let (a, b, c) = (factor(0)?, factor(1)?, factor(2)?);
        ensure!(self.operand(i, 2)?.ty.id == i.ty, "the result's type is not C's");
        let (m, n, k) = self.check_product(&a.fragment, &b.fragment, &c.fragment)?;
        let result = self.result(i)?.row;
        let adder = inexact_adder(a.fragment.number, c.fragment.number);
        let adder = adder.filter(|_| self.device.sums == MatrixSums::Inexact);
        self.emit(i, Class::Matrix, move |context| {
            let cells = |factor: &Factor| factor.fragment.cells(context, factor.row);
            let (a_cells, b_cells, c_cells) = (cells(&a), cells(&b), cells(&c));
            a.fragment.check_copies(a_cells)?;
            b.fragment.check_copies(b_cells)?;
            let result = c.fragment.cells(context, result);
            context.scratch.resize(m * k + k * n + m * n, 0.0);
            let (a_values, rest) = context.scratch.split_at_mut(m * k);
            let (b_values, c_values) = rest.split_at_mut(k * n);
            a.gather(a_cells, a_values);
            b.gather(b_cells, b_values);
            c.gather(c_cells, c_values);
            match adder {
                Some(adder) => multiply_add_with(adder, a_values, b_values, c_values, n, k),
                None => multiply_add(a_values, b_values, c_values, n, k),
            }
            c.scatter(result, c_values);
            Ok(())
        })
    }

    /// The M, N and K of a product that the device lists.
    fn check_product(
        &self,
        a: &Fragment,
        b: &Fragment,
        c: &Fragment,
    ) -> Result<(usize, usize, usize)> {
        let (m, n, k) = (c.rows, c.columns, a.columns);
        let roles = [Use::MatrixAKHR, Use::MatrixBKHR, Use::MatrixAccumulatorKHR];
        ensure!([a.role, b.role, c.role] == roles, "the operands' uses must be {roles:?}");
        ensure!(
            (a.rows, b.rows, b.columns, b.number) == (m, k, n, a.number),
            "the operands' shapes or types do not fit each other"
        );
        let (operand, accumulator, listed) = (a.number, c.number, &self.device.matrices);
        let used =
            MatrixConfiguration { m: m as u32, n: n as u32, k: k as u32, operand, accumulator };
        ensure!(listed.contains(&used), "the device does not list {used:?}; it has {listed:?}");
        Ok((m, n, k))
    }

    /// Defines the result as the matrix in the rows from `row`, which has the layout `from`.
    pub fn rearrange(&mut self, i: &Instruction, row: usize, from: Arc<Fragment>) -> Result<()> {
        let result = self.result(i)?;
        let (result, to) = (result.row, result.ty.fragment()?.clone());
        ensure!(
            (from.rows, from.columns) == (to.rows, to.columns),
            "a conversion cannot change a matrix's shape"
        );
        // SPV_NV_cooperative_matrix2 allows that.
        ensure!(
            from.role == to.role || from.role == Use::MatrixAccumulatorKHR,
            "a conversion can change the use only of an accumulator"
        );
        self.emit(i, None, move |context| {
            let (source, target) = (from.cells(context, row), to.cells(context, result));
            for (&from, &to) in from.slots.iter().zip(&to.slots) {
                target[to].set(source[from].get());
            }
            to.fill_copies(target);
            Ok(())
        })?;
        self.require_all_lanes();
        Ok(())
    }
}
