//! Where the elements of tensors and weights lie in memory.

use crate::expr::Expr;
use serde::{Deserialize, Serialize};

/// One of the two axes of a tile or matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    /// The row number, which is the first index.
    Row,
    /// The column number, which is the second index.
    Column,
}

impl Axis {
    /// Both axes, in the order of indices.
    pub const BOTH: [Axis; 2] = [Axis::Row, Axis::Column];

    /// The axis that this one is not.
    #[must_use]
    pub fn other(self) -> Axis {
        Axis::BOTH[1 - self as usize]
    }
}

/// One bit of a row or column number; 0 is the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bit(pub Axis, pub u8);

/// A matrix stored as equal blocks, each in an order that permutes the bits of row and column.
///
/// With no bits a block is one element, and this is row-major or column-major order. With
/// `[column 0, row 0]` a block is 2×2, and holds (0,0), (0,1), (1,0), (1,1) in turn. The matrix
/// is padded with zeros to whole blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BlockLayout {
    /// For each bit of an element's place in its block, lowest first, where it comes from. The
    /// bits taken from an axis are its lowest, each once.
    pub bits: Vec<Bit>,
    /// Whether the blocks of one column follow one another, and not those of one row.
    pub column_major: bool,
}

impl BlockLayout {
    /// A layout with these fields.
    pub fn new(bits: Vec<Bit>, column_major: bool) -> Self {
        BlockLayout { bits, column_major }
    }

    /// Whether the bits of each axis are its lowest, each once, and a block has a sane size.
    pub fn is_valid(&self) -> bool {
        let has = |bit| self.bits.contains(&bit);
        self.bits.len() <= 24
            && Axis::BOTH.iter().all(|&a| (0..self.bit_count(a)).all(|i| has(Bit(a, i as u8))))
    }

    fn bit_count(&self, axis: Axis) -> usize {
        self.bits.iter().filter(|bit| bit.0 == axis).count()
    }

    /// The rows and columns of one block.
    pub fn block(&self) -> [u32; 2] {
        Axis::BOTH.map(|axis| 1 << self.bit_count(axis))
    }

    /// The elements between neighbouring blocks along each axis, in a matrix of this shape.
    pub fn block_strides(&self, shape: [u32; 2]) -> [u64; 2] {
        let ([rows, columns], size) = (self.blocks(shape), 1 << self.bits.len());
        if self.column_major { [size, size * rows] } else { [size * columns, size] }
    }

    fn blocks(&self, shape: [u32; 2]) -> [u64; 2] {
        let block = self.block();
        [0, 1].map(|axis| u64::from(shape[axis].div_ceil(block[axis])))
    }

    /// The elements that a matrix of this shape takes, padding included.
    pub fn elements(&self, shape: [u32; 2]) -> u64 {
        self.blocks(shape).iter().product::<u64>() << self.bits.len()
    }

    /// The place, in elements, of `[row, column]` in a matrix of this shape.
    pub fn offset(&self, shape: [u32; 2], at: [u32; 2]) -> u64 {
        let (block, strides) = (self.block(), self.block_strides(shape));
        let outer: u64 = (0..2).map(|axis| u64::from(at[axis] / block[axis]) * strides[axis]).sum();
        let places = self.bits.iter().enumerate();
        outer + places.map(|(i, b)| u64::from(at[b.0 as usize] >> b.1 & 1) << i).sum::<u64>()
    }
}

/// The order of a tensor's elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Storage {
    /// Dense, with the last axis varying fastest.
    #[default]
    RowMajor,
    /// The last axis, of channels, is cut into groups of `2^slot_bits.len()`, and each group is a
    /// dense plane of its own: `[h, w, c]` is stored as `[c / group, h, w, group]`. The channel
    /// count is a constant multiple of the group.
    Planes {
        /// For each bit of a channel's place in its group, lowest first, the bit of the channel
        /// number that it is.
        slot_bits: Vec<u8>,
    },
    /// A view of a flat buffer: an element lies at `offset`, plus each index times its axis's stride.
    Strided {
        /// For each axis, in elements.
        strides: Vec<Expr>,
        /// In elements.
        offset: Expr,
    },
}

impl Storage {
    /// Whether it is a view of a flat buffer.
    pub fn is_strided(&self) -> bool {
        matches!(self, Storage::Strided { .. })
    }

    /// The extents of the dense tensor that an array of this shape holds.
    pub fn extents_of(&self, stored_shape: &[u64]) -> Vec<u64> {
        match (self, stored_shape) {
            (Storage::Planes { .. }, [planes, between @ .., slots]) => {
                [between, &[planes.saturating_mul(*slots)]].concat()
            }
            _ => stored_shape.to_vec(),
        }
    }

    /// The shape of the dense array that holds a tensor with these extents, unless it is strided.
    pub fn stored_shape(&self, extents: &[u32]) -> Vec<u32> {
        match (self, extents) {
            (Storage::Planes { slot_bits }, [leading @ .., channels]) => {
                [&[channels >> slot_bits.len()], leading, &[1 << slot_bits.len()]].concat()
            }
            _ => extents.to_vec(),
        }
    }

    /// The place, in elements, of the element at `index`, unless the tensor is strided.
    pub fn offset(&self, extents: &[u32], index: &[u32]) -> u64 {
        let dense = |start: u64, index: &[u32]| {
            index.iter().zip(extents).fold(start, |at, (&i, &n)| at * u64::from(n) + u64::from(i))
        };
        match (self, index) {
            (Storage::Planes { slot_bits }, [leading @ .., channel]) => {
                let slot = slot_bits.iter().enumerate().map(|(i, bit)| (channel >> bit & 1) << i);
                let token = dense(u64::from(channel >> slot_bits.len()), leading);
                (token << slot_bits.len()) + u64::from(slot.sum::<u32>())
            }
            _ => dense(0, index),
        }
    }
}
