//! Warp-wide matrix instructions (PTX ISA, "Warp Level Matrix Multiply-Accumulate Instructions").
//! All 32 lanes are active.
//!
//! One register of every lane holds a block of eight lines, 16 bytes each: lane `l` has bytes
//! `4 * (l % 4)..` of line `l / 4`. A line is a row of A or a column of B. A's registers go down
//! its two halves of rows and then along K, and B's go along K. Of C and D, lane `l` has columns
//! `2 * (l % 4)..` of row `l / 4`, and then of row `l / 4 + 8`.

use super::access::Address;
use super::decoder::Decoder;
use super::fail;
use super::real::Real;
use super::registers::{LANES, Row, each_lane};
use super::spaces::{Place, Space, get, put};
use super::warp::Step;
use crate::{Class, Result};

const ROWS: usize = 16;
const COLUMNS: usize = 8;
const LINE_BYTES: usize = 16;

pub enum Matrix {
    Multiply(Product),
    Load { at: Address, transposes: bool },
    Store { at: Address, transposes: bool },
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
            Matrix::Multiply(_) => Class::Matrix,
            Matrix::Load { .. } | Matrix::Store { .. } => Class::Shared,
            Matrix::Transpose => Class::CrossLane,
        }
    }

    pub fn execute(&self, step: &mut Step<'_, '_>) -> Result<()> {
        match *self {
            Matrix::Multiply(ref product) => product.execute(step),
            Matrix::Load { at, transposes } => {
                // A destination may also be the address, so all are read before any is written.
                let mut blocks = [[0; LANES]; 4];
                let blocks = &mut blocks[..step.destinations.len()];
                for (line, words) in blocks.as_flattened_mut().chunks_mut(4).enumerate() {
                    let bytes = step.spaces.read(line_place(at, step, line)?)?;
                    words.iter_mut().zip(bytes.chunks(4)).for_each(|(word, b)| *word = get(b));
                }
                for (index, block) in blocks.iter().enumerate() {
                    step.write(index, &if transposes { transpose(block) } else { *block });
                }
            }
            Matrix::Store { at, transposes } => {
                for index in 0..step.sources.len() - 1 {
                    let block = step.source(1 + index);
                    let block = if transposes { transpose(block) } else { *block };
                    for (line, words) in block.chunks(4).enumerate() {
                        let bytes = step.spaces.write(line_place(at, step, 8 * index + line)?)?;
                        bytes.chunks_mut(4).zip(words).for_each(|(b, &word)| put(b, word));
                    }
                }
            }
            Matrix::Transpose => step.write(0, &transpose(step.source(0))),
        }
        Ok(())
    }
}

/// Lane `line` gives the address of that line, counting through all the blocks.
#[inline]
fn line_place(at: Address, step: &Step<'_, '_>, line: usize) -> Result<Place> {
    let place = at.place(step, 0, line);
    match place.space.resolve(place.address) {
        Space::Shared => Ok(place),
        _ => place.fault("are not in shared memory"),
    }
}

/// Transposes a block of 16-bit elements.
fn transpose(block: &Row) -> Row {
    let element =
        |row: usize, column: usize| block[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
    each_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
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
        let mut layout = || decoder.choose(&["row", "col"]);
        if (layout(), layout()) != (Some("row"), Some("col")) {
            fail!("expected the layouts `.row.col`");
        }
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
        let sums = self.sums(step);
        let results = [0, 1, 2, 3].map(|element| {
            let fields = per_register(self.c);
            let register = step.source(3 * self.blocks + element / fields);
            let c = self.c.unpack(register, (element % fields) as u32);
            each_lane(|lane| {
                let sum = sums[lane / 4 + element / 2 * 8][lane % 4 * 2 + element % 2];
                f64::from((sum + c[lane]) as f32)
            })
        });
        for (index, fields) in results.chunks(per_register(self.d)).enumerate() {
            let codes = |field| self.d.nearest(&fields[field as usize]);
            step.write(index, &self.d.pack(fields.len() as u32, codes));
        }
    }

    fn sums(&self, step: &Step<'_, '_>) -> [[f64; COLUMNS]; ROWS] {
        // Negative zero is the identity of addition.
        let mut sums = [[-0.0; COLUMNS]; ROWS];
        for block in 0..self.blocks {
            for field in 0..per_register(self.a) as u32 {
                // This field of the four lanes of a line covers four values of K.
                let b = self.b.unpack(step.source(2 * self.blocks + block), field);
                let b: [[f64; COLUMNS]; 4] =
                    std::array::from_fn(|k| std::array::from_fn(|column| b[4 * column + k]));
                for (half, sums) in sums.chunks_mut(8).enumerate() {
                    let a = self.a.unpack(step.source(2 * block + half), field);
                    for (sums, a) in sums.iter_mut().zip(a.as_chunks::<4>().0) {
                        for (column, sum) in sums.iter_mut().enumerate() {
                            *sum += a[0] * b[0][column]
                                + a[1] * b[1][column]
                                + a[2] * b[2][column]
                                + a[3] * b[3][column];
                        }
                    }
                }
            }
        }
        sums
    }
}
