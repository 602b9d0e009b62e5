//! Warp-wide matrix instructions (PTX ISA, "Warp Level Matrix Multiply-Accumulate Instructions").
//! All 32 lanes are active.
//!
//! One register of every lane holds a block of eight lines, 16 bytes each: lane `l` has bytes
//! `4 * (l % 4)..` of line `l / 4`. A line is a row of A or a column of B. A's registers go down
//! its two halves of rows and then along K, and B's go along K. Of C and D, lane `l` has columns
//! `2 * (l % 4)..` of row `l / 4`, and then of row `l / 4 + 8`.

use super::address::{Address, Gather};
use super::decoder::Decoder;
use super::fail;
use super::real::{Numbers, Real};
use super::registers::{LANES, Mask, Row, each_lane, lanes};
use super::spaces::{Space, get, put};
use super::warp::Step;
use crate::adder::Adder;
use crate::float::{BF16, E4M3, E5M2, F16};
use crate::{Class, MatrixSums, Result};

const LINE_BYTES: usize = 16;

pub enum Matrix {
    Multiply(Product),
    /// `m16n8k32` of bytes, and whether those of A and of B are signed.
    MultiplyBytes {
        signs: [bool; 2],
        saturates: bool,
    },
    Load {
        at: Address,
        transposes: bool,
    },
    Store {
        at: Address,
        transposes: bool,
    },
    Transpose,
}

/// D = A B + C.
pub struct Product {
    /// How many blocks lie along K.
    blocks: usize,
    d: Real,
    a: Real,
    b: Real,
    c: Real,
}

pub fn decode(name: &str, decoder: &mut Decoder<'_>) -> Result<Matrix> {
    decoder.require(&["sync", "aligned"])?;
    if name == "mma" {
        let mut layout = || decoder.choose(&["row", "col"]);
        if (layout(), layout()) != (Some("row"), Some("col")) {
            fail!("expected the layouts `.row.col`");
        }
        if decoder.has("s32") {
            decoder.require(&["m16n8k32", "s32"])?;
            let saturates = decoder.has("satfinite");
            let mut is_signed = || decoder.one_of(&["s8", "u8"]).map(|it| it == "s8");
            let signs = [is_signed()?, is_signed()?];
            decoder.destinations(4, 32..=32)?;
            [4, 2, 4].into_iter().try_for_each(|count| decoder.sources(count, 32..=32))?;
            return Ok(Matrix::MultiplyBytes { signs, saturates });
        }
        return Product::decode(decoder).map(Matrix::Multiply);
    }
    decoder.require(&["m8n8", "b16"])?;
    if name == "movmatrix" {
        decoder.require(&["trans"])?;
        decoder.signature(32, &[32])?;
        return Ok(Matrix::Transpose);
    }
    let transposes = decoder.has("trans");
    let shared = decoder.choose(&["shared", "shared::cta"]);
    let space = if shared.is_some() { Space::Shared } else { Space::Generic };
    let count = match decoder.one_of(&["x1", "x2", "x4"])? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    if name == "ldmatrix" {
        decoder.destinations(count, 32..=32)?;
        return Ok(Matrix::Load { at: Address::decode(space, LINE_BYTES, decoder)?, transposes });
    }
    let at = Address::decode(space, LINE_BYTES, decoder)?;
    decoder.sources(count, 32..=32)?;
    Ok(Matrix::Store { at, transposes })
}

impl Matrix {
    pub fn class(&self) -> Class {
        match self {
            Matrix::Multiply(_) | Matrix::MultiplyBytes { .. } => Class::Matrix,
            Matrix::Load { .. } | Matrix::Store { .. } => Class::Shared,
            Matrix::Transpose => Class::CrossLane,
        }
    }

    pub fn execute(&self, step: &mut Step<'_, '_>) -> Result<()> {
        match *self {
            Matrix::Multiply(ref product) => product.execute(step),
            Matrix::MultiplyBytes { signs, saturates } => multiply_bytes(signs, saturates, step),
            Matrix::Load { at, transposes } => {
                let mut blocks = [[0; LANES]; 4];
                let words = blocks.as_flattened_mut();
                gather_lines(at, step.destinations.len(), step, |step, gather| {
                    let bytes = step.spaces.read(gather.place)?;
                    for line in lanes(gather.lanes) {
                        let bytes = &bytes[gather.offsets[line]..][..LINE_BYTES];
                        let line_words = [
                            get(bytes, 4),
                            get(&bytes[4..], 4),
                            get(&bytes[8..], 4),
                            get(&bytes[12..], 4),
                        ];
                        words.as_chunks_mut().0[line] = line_words;
                    }
                    Ok(())
                })?;
                for (index, block) in blocks[..step.destinations.len()].iter().enumerate() {
                    step.write(index, &if transposes { transpose(block) } else { *block });
                }
            }
            Matrix::Store { at, transposes } => {
                let blocks = step.sources[1..].iter().map(|&register| &step.registers[register]);
                let words: Vec<Row> = blocks
                    .map(|block| if transposes { transpose(block) } else { *block })
                    .collect();
                gather_lines(at, words.len(), step, |step, gather| {
                    let bytes = step.spaces.write(gather.place)?;
                    for line in lanes(gather.lanes) {
                        let line_bytes = bytes[gather.offsets[line]..][..LINE_BYTES].chunks_mut(4);
                        let line_words = &words.as_flattened()[4 * line..];
                        line_bytes.zip(line_words).for_each(|(bytes, &word)| put(bytes, 4, word));
                    }
                    Ok(())
                })?;
            }
            Matrix::Transpose => step.write(0, &transpose(step.source(0))),
        }
        Ok(())
    }
}

/// Lane `l` gives the address of line `l`, counting through all the blocks.
fn gather_lines(
    at: Address,
    blocks: usize,
    step: &mut Step<'_, '_>,
    mut access: impl FnMut(&mut Step<'_, '_>, &Gather) -> Result<()>,
) -> Result<()> {
    step.active = Mask::MAX >> (LANES - 8 * blocks);
    let outcome = at.gather(step, |step, gather| match at.space.resolve(gather.place.address) {
        Space::Shared => access(step, gather),
        _ => gather.place.fault("are not in shared memory"),
    });
    step.active = Mask::MAX;
    outcome
}

/// Transposes a block of 16-bit elements.
fn transpose(block: &Row) -> Row {
    let element =
        |row: usize, column: usize| block[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
    each_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}

fn multiply_bytes(signs: [bool; 2], saturates: bool, step: &mut Step<'_, '_>) {
    let byte = |which: usize, register: usize, line: usize, k: usize| {
        let byte = step.source(register)[4 * line + k % 16 / 4] >> (k % 4 * 8);
        if signs[which] { i32::from(byte as i8) } else { i32::from(byte as u8) }
    };
    let sums: [Row; 4] = std::array::from_fn(|element| {
        each_lane(|lane| {
            let (row, column) = (lane / 4, lane % 4 * 2 + element % 2);
            let product =
                |k| byte(0, 2 * (k / 16) + element / 2, row, k) * byte(1, 4 + k / 16, column, k);
            let add = if saturates { i32::saturating_add } else { i32::wrapping_add };
            (add(step.source(6 + element)[lane] as i32, (0..32).map(product).sum()) as u32).into()
        })
    });
    sums.iter().enumerate().for_each(|(index, sums)| step.write(index, sums));
}

fn per_register(real: Real) -> usize {
    32 / real.bits() as usize
}

impl Product {
    fn decode(decoder: &mut Decoder<'_>) -> Result<Product> {
        let depth = match decoder.one_of(&["m16n8k8", "m16n8k16", "m16n8k32"])? {
            "m16n8k8" => 8,
            "m16n8k16" => 16,
            _ => 32,
        };
        let [Some(d), Some(a), Some(b), Some(c)] = [(); 4].map(|()| decoder.find(Real::named))
        else {
            fail!("expected four floating-point types");
        };
        let blocks = depth / (4 * per_register(a));
        let accumulates = |real| matches!(real, Real::F32 | Real::F16);
        let multiplies = a != Real::F32 && (a == b || a.bits() == 8 && b.bits() == 8);
        if !(accumulates(c) && accumulates(d) && multiplies && matches!(blocks, 1 | 2)) {
            fail!("unknown combination of shape and types");
        }
        decoder.destinations(4 / per_register(d), 32..=32)?;
        for count in [2 * blocks, blocks, 4 / per_register(c)] {
            decoder.sources(count, 32..=32)?;
        }
        Ok(Product { blocks, d, a, b, c })
    }

    fn execute(&self, step: &mut Step<'_, '_>) {
        let sums = match step.spaces.sums {
            MatrixSums::Exact => self.exact_sums(step),
            MatrixSums::Inexact => self.inexact_sums(step),
        };
        for (index, fields) in sums.chunks(per_register(self.d)).enumerate() {
            let codes = |field| self.d.nearest(&fields[field as usize]);
            step.write(index, &self.d.pack(fields.len() as u32, codes));
        }
    }

    /// One element of C, of every lane.
    fn addends(&self, step: &Step<'_, '_>, element: usize) -> Numbers {
        let fields = per_register(self.c);
        self.c.unpack(step.source(3 * self.blocks + element / fields), (element % fields) as u32)
    }

    /// Each element of D, of every lane.
    fn exact_sums(&self, step: &Step<'_, '_>) -> [Numbers; 4] {
        // Negative zero is the identity of addition.
        let mut sums = [[-0.0; LANES]; 4];
        for block in 0..self.blocks {
            for field in 0..per_register(self.a) as u32 {
                let b = self.b.unpack(step.source(2 * self.blocks + block), field);
                for (half, [even, odd]) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                    let a = self.a.unpack(step.source(2 * block + half), field);
                    accumulate(&a, &b, even, odd);
                }
            }
        }
        for (element, sums) in sums.iter_mut().enumerate() {
            let c = self.addends(step, element);
            *sums = each_lane(|lane| f64::from((sums[lane] + c[lane]) as f32));
        }
        sums
    }

    fn inexact_sums(&self, step: &Step<'_, '_>) -> [Numbers; 4] {
        let fields = per_register(self.a);
        // The eight lines of these registers, each in the order of K.
        let lines = |real: Real, first: usize, stride: usize| {
            let mut lines = [[0.0; 32]; 8];
            for (block, field) in (0..self.blocks * fields).map(|n| (n / fields, n % fields)) {
                let values = real.unpack(step.source(first + stride * block), field as u32);
                for (lane, value) in values.into_iter().enumerate() {
                    lines[lane / 4][(4 * block + lane % 4) * fields + field] = value;
                }
            }
            lines
        };
        let (a, b) = ([0, 1].map(|half| lines(self.a, half, 2)), lines(self.b, 2 * self.blocks, 1));
        let formats = [self.a, self.b].map(|real| match real {
            Real::F32 | Real::BF16 => BF16,
            Real::F16 => F16,
            Real::E4M3 => E4M3,
            Real::E5M2 => E5M2,
        });
        let (adder, depth) = (Adder::ada(formats, self.d == Real::F16), 4 * self.blocks * fields);
        std::array::from_fn(|element| {
            let c = self.addends(step, element);
            each_lane(|lane| {
                let (row, column) = (&a[element / 2][lane / 4], &b[lane % 4 * 2 + element % 2]);
                adder.dot(&row[..depth], &column[..depth], c[lane])
            })
        })
    }
}

/// Adds the products at four values of K: one field of the four lanes of each line. The sums of
/// the even and the odd columns are apart, each in the order of the lanes that hold them.
#[inline]
fn accumulate(a: &Numbers, b: &Numbers, even: &mut Numbers, odd: &mut Numbers) {
    let (rows, columns) = (a.as_chunks::<4>().0, b.as_chunks::<4>().0);
    for (parity, sums) in [even, odd].into_iter().enumerate() {
        let [w, x, y, z] =
            [&columns[parity], &columns[parity + 2], &columns[parity + 4], &columns[parity + 6]];
        for (sums, a) in sums.as_chunks_mut::<4>().0.iter_mut().zip(rows) {
            let dot = |b: &[f64; 4]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
            *sums = [sums[0] + dot(w), sums[1] + dot(x), sums[2] + dot(y), sums[3] + dot(z)];
        }
    }
}
