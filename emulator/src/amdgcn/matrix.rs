//! The matrix instructions: RDNA's WMMA and CDNA's MFMA.
//!
//! By default a step sums its products in `f64`, adds C and rounds once. Hardware rounds in an order
//! that AMD does not document, which [`MatrixSums::Inexact`] stands for.
//!
//! The layouts are from the chapters "Wave Matrix Multiply Accumulate" (RDNA3,
//! RDNA4) and "Matrix Arithmetic Instructions" (CDNA3): a lane holds part of a row of A and of a
//! column of B, with the same values of k in the same places, and part of a column of C and D.

use std::sync::LazyLock;

use super::arithmetic::{narrow, round_to_odd, widen};
use super::decode::{Context, Decoded, instruction};
use super::fail;
use super::processor::Family;
use super::syntax::{Line, Place};
use super::vector::Field;
use super::wave::Wave;
use crate::adder::Adder;
use crate::float::{BF16, E4M3, E5M2, F16, Format};
use crate::{Class, MatrixSums, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    F32,
    F16,
    Bf16,
    Fp8,
    Bf8,
    I32,
    I8,
    U8,
}

impl Element {
    fn bits(self) -> usize {
        match self {
            Element::F32 | Element::I32 => 32,
            Element::F16 | Element::Bf16 => 16,
            Element::Fp8 | Element::Bf8 | Element::I8 | Element::U8 => 8,
        }
    }

    /// The format of an element of A or B, or one that holds it.
    fn format(self) -> Format {
        match self {
            Element::F32 | Element::Bf16 | Element::I32 | Element::I8 | Element::U8 => BF16,
            Element::F16 => F16,
            Element::Fp8 => E4M3,
            Element::Bf8 => E5M2,
        }
    }

    /// Decodes the element that starts at bit `shift` of each word.
    #[inline]
    fn decode(self, words: &[u32], shift: u32, values: &mut [f64]) {
        static FP8: LazyLock<[[f32; 256]; 2]> = LazyLock::new(|| {
            [E4M3, E5M2].map(|format| std::array::from_fn(|code| format.decode(code as u32)))
        });
        let pairs = values.iter_mut().zip(words.iter().map(|word| word >> shift));
        match self {
            Element::F32 => pairs.for_each(|(value, x)| *value = f32::from_bits(x).into()),
            Element::F16 => pairs.for_each(|(value, x)| *value = widen(x).into()),
            Element::Bf16 => pairs.for_each(|(value, x)| *value = f32::from_bits(x << 16).into()),
            Element::I32 => pairs.for_each(|(value, x)| *value = (x as i32).into()),
            Element::I8 => pairs.for_each(|(value, x)| *value = (x as i8).into()),
            Element::U8 => pairs.for_each(|(value, x)| *value = (x as u8).into()),
            Element::Fp8 | Element::Bf8 => {
                let table = &FP8[usize::from(self == Element::Bf8)];
                pairs.for_each(|(value, x)| *value = table[x as usize & 0xff].into());
            }
        }
    }
}

/// The side of D, the depth, and the elements of A, B and D.
fn table(name: &str, family: Family) -> Option<(usize, usize, [Element; 3])> {
    use Element::*;
    Some(match name {
        "v_wmma_f32_16x16x16_f16" | "v_mfma_f32_16x16x16_f16" => (16, 16, [F16, F16, F32]),
        "v_wmma_f32_16x16x16_bf16" | "v_mfma_f32_16x16x16_bf16" => (16, 16, [Bf16, Bf16, F32]),
        "v_wmma_f16_16x16x16_f16" => (16, 16, [F16, F16, F16]),
        "v_wmma_f32_16x16x16_fp8_fp8" => (16, 16, [Fp8, Fp8, F32]),
        "v_wmma_f32_16x16x16_fp8_bf8" => (16, 16, [Fp8, Bf8, F32]),
        "v_wmma_f32_16x16x16_bf8_fp8" => (16, 16, [Bf8, Fp8, F32]),
        "v_wmma_f32_16x16x16_bf8_bf8" => (16, 16, [Bf8, Bf8, F32]),
        "v_wmma_i32_16x16x16_iu8" => (16, 16, [U8, U8, I32]),
        "v_mfma_i32_16x16x16i8" => (16, 16, [I8, I8, I32]),
        "v_mfma_i32_16x16x32_i8" => (16, 32, [I8, I8, I32]),
        "v_mfma_f32_32x32x8_f16" => (32, 8, [F16, F16, F32]),
        "v_mfma_f32_32x32x8_bf16" => (32, 8, [Bf16, Bf16, F32]),
        // CDNA2's spellings.
        "v_mfma_f32_16x16x16f16" => (16, 16, [F16, F16, F32]),
        "v_mfma_f32_16x16x16bf16_1k" => (16, 16, [Bf16, Bf16, F32]),
        "v_mfma_f32_16x16x32_f16" => (16, 32, [F16, F16, F32]),
        // CDNA3 has the same name for its FNUZ format.
        "v_mfma_f32_16x16x32_fp8_fp8" if family == Family::Cdna4 => (16, 32, [Fp8, Fp8, F32]),
        _ => return None,
    })
}

/// Where one row of C and D lies.
struct RowPlace {
    register: usize,
    first_lane: usize,
    field: Field,
}

enum Addend {
    Registers(usize),
    Constant(f64),
}

struct Product {
    /// The first register and the element of A and of B.
    inputs: [(usize, Element); 2],
    /// The elements of A, and of B.
    input_elements: usize,
    /// The lanes that hold distinct parts of A and B. Any others must repeat them.
    input_lanes: usize,
    addend: Addend,
    /// Whether C's magnitude is taken, and then its sign and that of the products.
    is_magnitude: bool,
    signs: [f64; 2],
    result: usize,
    result_element: Element,
    rows: Vec<RowPlace>,
}

pub fn decode(line: &mut Line<'_>, context: &Context<'_>) -> Decoded {
    let family = context.family;
    let Some((side, depth, [a, b, result_element])) = table(line.name, family) else {
        return Ok(None);
    };
    // For C, `neg_lo` negates and `neg_hi` takes the magnitude. For A and B, each negates one half
    // of every register, but of bytes `neg_lo` says that they are signed (RDNA3 ISA, "Wave Matrix Multiply Accumulate").
    let flags = |list: Vec<_>| [0, 1, 2].map(|index| list.get(index) == Some(&1));
    let (mut neg_lo, neg_hi) = (flags(line.list("neg_lo")?), flags(line.list("neg_hi")?));
    let [a, b] = [(a, 0), (b, 1)].map(|(element, index)| {
        if element == Element::U8 && std::mem::take(&mut neg_lo[index]) {
            Element::I8
        } else {
            element
        }
    });
    let input_elements = side * depth;
    let input_lanes = if family == Family::Rdna3 { 16 } else { family.lanes() };
    let high = family == Family::Rdna3 && line.list("op_sel")?.get(2) == Some(&1);
    let rows: Vec<_> =
        (0..side).map(|row| place(family, side, result_element, high, row)).collect();
    let registers = rows.iter().map(|place| place.register + 1).max().unwrap_or(0);
    let input = |index, element: Element| {
        let first = line.operand(index)?.rows(input_elements / input_lanes * element.bits() / 32);
        first.map(|first| (first, element))
    };
    let addend = match line.operand(3)?.place {
        Place::Integer(0) => Addend::Constant(0.0),
        Place::Integer(value) if result_element == Element::I32 => Addend::Constant(value as f64),
        Place::Real(value) => Addend::Constant(value),
        _ => Addend::Registers(line.operand(3)?.rows(registers)?),
    };
    let (inputs, result) = ([input(1, a)?, input(2, b)?], line.operand(0)?.rows(registers)?);
    if neg_lo[..2] != neg_hi[..2] {
        fail!("negating every second element of A or B is not supported");
    }
    let signs = [neg_lo[2], neg_lo[0] != neg_lo[1]].map(|negated| if negated { -1.0 } else { 1.0 });
    let is_magnitude = neg_hi[2];
    let product = Product {
        inputs,
        input_elements,
        input_lanes,
        addend,
        is_magnitude,
        signs,
        result,
        result_element,
        rows,
    };
    match side {
        16 => instruction(Class::Matrix, move |wave, on| product.execute::<16>(wave, on.sums)),
        _ => instruction(Class::Matrix, move |wave, on| product.execute::<32>(wave, on.sums)),
    }
}

fn place(family: Family, side: usize, element: Element, high: bool, row: usize) -> RowPlace {
    let groups = family.lanes() / side;
    let (index, group) = match family {
        Family::Rdna3 => (row / 2, row % 2),
        Family::Rdna4 => (row % 8, row / 8),
        _ => (row / (4 * groups) * 4 + row % 4, row / 4 % groups),
    };
    let (register, field) = match (element, family) {
        (Element::F32 | Element::I32, _) => (index, Field::WORD),
        (_, Family::Rdna3) => (index, Field::half(high)),
        _ => (index / 2, Field::half(index % 2 == 1)),
    };
    RowPlace { register, first_lane: group * side, field }
}

impl Product {
    /// A transposed, or B: a run of `SIDE` values for each k.
    fn read_input(&self, wave: &Wave, which: usize) -> Result<Vec<f64>> {
        let ((first, element), lanes) = (self.inputs[which], self.input_lanes);
        let mut values = vec![0.0; self.input_elements];
        for (index, values) in values.chunks_exact_mut(lanes).enumerate() {
            let (register, shift) = (index * element.bits() / 32, index * element.bits() % 32);
            let words = &wave.vectors[first + register];
            if shift == 0 && lanes < wave.lanes && words[..16] != words[16..32] {
                fail!("lanes 16 to 31 of {} do not repeat lanes 0 to 15", ["A", "B"][which]);
            }
            element.decode(&words[..lanes], shift as u32, values);
        }
        Ok(values)
    }

    fn inexact_row<const SIDE: usize>(
        &self,
        a: &[f64],
        b: &[f64],
        row: usize,
        addends: [f64; SIDE],
    ) -> [f64; SIDE] {
        let formats = self.inputs.map(|(_, element)| element.format());
        let adder = Adder::least_exact(formats, self.result_element == Element::F16);
        let depth = self.input_elements / SIDE;
        let line = |values: &[f64], at: usize| -> [f64; 32] {
            std::array::from_fn(|k| values[k % depth * SIDE + at])
        };
        let a = line(a, row).map(|value| value * self.signs[1]);
        std::array::from_fn(|at| adder.dot(&a[..depth], &line(b, at)[..depth], addends[at]))
    }

    fn execute<const SIDE: usize>(&self, wave: &mut Wave, mode: MatrixSums) -> Result<()> {
        if wave.exec() != wave.all_lanes() {
            fail!("a matrix instruction needs every lane, but EXEC is {:#x}", wave.exec());
        }
        let (a, b) = (self.read_input(wave, 0)?, self.read_input(wave, 1)?);
        let mut sums = [[0.0; SIDE]; SIDE];
        for (row, (sums, place)) in sums.iter_mut().zip(&self.rows).enumerate() {
            let mut addends = [0.0; SIDE];
            match self.addend {
                Addend::Constant(value) => addends.fill(value),
                Addend::Registers(first) => {
                    let words = &wave.vectors[first + place.register][place.first_lane..][..SIDE];
                    self.result_element.decode(words, place.field.shift, &mut addends);
                }
            }
            for addend in &mut addends {
                *addend = self.signs[0] * if self.is_magnitude { addend.abs() } else { *addend };
            }
            if mode == MatrixSums::Inexact && self.result_element != Element::I32 {
                *sums = self.inexact_row(&a, &b, row, addends);
                continue;
            }
            *sums = multiply_row(&a, &b, row);
            for (sum, addend) in sums.iter_mut().zip(addends) {
                *sum = *sum * self.signs[1] + addend;
            }
        }
        let saturate = wave.saturates();
        for (sums, place) in sums.iter().zip(&self.rows) {
            let words = &mut wave.vectors[self.result + place.register][place.first_lane..];
            let (pairs, field) = (words.iter_mut().zip(sums), place.field);
            match self.result_element {
                Element::F32 => pairs.for_each(|(word, &sum)| *word = (sum as f32).to_bits()),
                Element::I32 => pairs.for_each(|(word, &sum)| *word = sum as i64 as u32),
                _ => pairs.for_each(|(word, &sum)| {
                    let code = narrow(round_to_odd(sum), saturate);
                    *word = *word & !field.mask() | code << field.shift;
                }),
            }
        }
        Ok(())
    }
}

#[inline]
fn multiply_row<const SIDE: usize>(a: &[f64], b: &[f64], row: usize) -> [f64; SIDE] {
    let mut sums = [-0.0; SIDE];
    for (a, b) in a.as_chunks::<SIDE>().0.iter().zip(b.as_chunks::<SIDE>().0) {
        for column in 0..SIDE {
            sums[column] += a[row] * b[column];
        }
    }
    sums
}
