//! The operations of the tile IR.

use super::{Block, Shape, Value};
use crate::Element;
pub use crate::storage::Axis;
use serde::{Deserialize, Serialize};

/// An operation on tiles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// A scalar of this type, with these bits. Those of an `i64` are extended by their sign.
    Constant(Element, u32),
    /// The signature's scalar argument of this number.
    Argument(u32),
    /// The workgroup's coordinate on this axis of the grid, an `i32`.
    Workgroup(u32),
    /// The `i32` numbers from 0 to this extent, as the row numbers or column numbers of a vector.
    Iota(Axis, u32),

    /// An element-wise function.
    Unary(Unary, Value),
    /// An element-wise function of two tiles of one element type.
    Binary(Binary, Value, Value),
    /// `a * b + c` in f16 or f32, rounded once; or in bf16, by way of f32.
    Fma(Value, Value, Value),
    /// An element-wise comparison. With a NaN, only `NotEqual` holds.
    Compare(Compare, Value, Value),
    /// The second operand where the first is true, and the third elsewhere.
    Select(Value, Value, Value),
    /// Changes the element type as [`Element::encode`] does, except that one integer type wraps
    /// into another.
    Convert(Element, Value),
    /// The same bits as another type of the same size.
    Bitcast(Element, Value),

    /// Repeats axes of extent 1 to fill a shape.
    Broadcast(Value, Shape),
    /// Exchanges rows and columns.
    Transpose(Value),
    /// The same elements, in row-major order, in another shape.
    Reshape(Value, Shape),
    /// A rectangle inside a tile.
    Slice {
        /// The tile.
        tile: Value,
        /// The rectangle's first row and column.
        start: [u32; 2],
        /// The rectangle's shape.
        shape: Shape,
    },
    /// Tiles one after another along an axis.
    Concat(Axis, Vec<Value>),

    /// Each element is the one of its row whose column differs in the bits of `mask`. Scans, sorts and
    /// reductions by any function are made of these.
    Butterfly {
        /// The tile. Its columns are a power of two, and more than `mask`.
        tile: Value,
        /// What is flipped in a column's number.
        mask: u32,
        /// A power of two. The kernel promises that the elements of each aligned run of so many columns
        /// are equal, so any of them may be read.
        run: u32,
    },
    /// Folds each row to one element with `Add`, `Min` or `Max`, in the order given.
    Reduce(Binary, Value, Vec<Fold>),
    /// `c + a × b`. The operands are of one floating-point type, and `c` is f16 or f32; or they are
    /// `i8` or `u8`, and `c` is an `i32` that wraps.
    ///
    /// A sum starts from `c` as an f32, and takes the products in ascending K, each by a fused
    /// multiply-add. Where `c` is f16, the sum is rounded to f16 after every `step` products and
    /// at the end.
    Gemm {
        /// The M×K operand.
        a: Value,
        /// The K×N operand.
        b: Value,
        /// The M×N accumulator.
        c: Value,
        /// Products between two roundings: present exactly if `c` is f16.
        step: Option<u32>,
    },

    /// Reads a tile. It is a `load` if every start is a scalar, and otherwise a `gather`.
    Load(Source, Access),
    /// Writes a tile, broadcast to the access's shape, to the tensor of this number. Places that
    /// are masked or outside the tensor are left out. It is a `store` if every start is a scalar,
    /// and otherwise a `scatter`. Later operations of this workgroup see what was written.
    Store(u32, Access, Value),
    /// As `Store`, but each place is updated atomically. Gives what was there before, and zero for
    /// places left out.
    Atomic(Atomic, u32, Access, Value),

    /// Runs `body` with an `i32` counter from 0 up to `count`, a scalar. The results are the last
    /// values carried.
    For {
        /// How many times; none if it is negative.
        count: Value,
        /// The first iteration's carried values.
        initial: Vec<Value>,
        /// The body.
        body: Block,
    },
    /// Ends the loop in whose body it stands, if this scalar is true. The loop's results are then the
    /// values with which the iteration began.
    Break(Value),
    /// Runs one of two blocks, and gives what it yields.
    If {
        /// A scalar truth value.
        condition: Value,
        /// The block for true.
        then: Block,
        /// The block for false.
        otherwise: Block,
    },

    /// f16 or f32 to the nearest E4M3 value, saturating.
    Requantise(Nan, Value),
    /// `x * (r * gain)` in f16, where `r` is `1 / sqrt(sum of x * x + epsilon)` for each row, with
    /// the root and the quotient in f32.
    RmsNorm {
        /// The f16 tile.
        x: Value,
        /// One f16 gain for each column.
        gain: Value,
        /// An f16 scalar.
        epsilon: Value,
        /// The order of the sum.
        order: Vec<Fold>,
    },
    /// `e * f16(1 / f32(sum of e))` for each row of f16 scores `s`, in the given order. With
    /// `[scale, limit, c1, c0]` the scalars, `m = clamp(s * scale, ±limit)`,
    /// `u = fma(m, fma(m, -m, c1), c0)`, and `e` has the bits `(bits of u << 5) & 0x7fe0`.
    /// With no stages the sum is an f32, in the default order.
    SoftmaxCubic(Value, [Value; 4], Vec<Fold>),
}

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unary {
    /// Negation, of floats or signed integers.
    Neg,
    /// Magnitude, of floats or signed integers.
    Abs,
    /// Complement, of truth values or integers.
    Not,
    /// The greatest whole number not above an f32.
    Floor,
    /// The whole number nearest to an f32, ties to even.
    Round,
    /// The correctly rounded square root of an f32.
    Sqrt,
    /// `1 / sqrt(x)` of an f32, rounding twice.
    Rsqrt,
    /// `2^x` of an f32. In `exact`, this and those below are what [`super::expand`] makes of them.
    Exp2,
    /// The base-2 logarithm of an f32.
    Log2,
    /// The sine of an f32 in radians.
    Sin,
    /// The cosine of an f32 in radians.
    Cos,
    /// The hyperbolic tangent of an f32.
    Tanh,
}

/// A function of two elements. Integers wrap. A bf16 is computed in f32, and FP8 has no arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The upper half of the product of 32-bit integers.
    MulHigh,
    /// The quotient. Integers round toward zero, and a divisor of 0 counts as 1.
    Div,
    /// What `Div` of integers leaves over.
    Rem,
    /// The smaller. A NaN loses to a number.
    Min,
    /// The larger. A NaN loses to a number.
    Max,
    /// The smaller of two floats, or NaN if either is.
    Minimum,
    /// The larger of two floats, or NaN if either is.
    Maximum,
    /// Conjunction, of truth values or bits.
    And,
    /// Disjunction, of truth values or bits.
    Or,
    /// Exclusive or, of truth values or bits.
    Xor,
    /// A left shift. The count is taken as unsigned, and the type's width or more leaves zero.
    Shl,
    /// A right shift, arithmetic for signed types. As with `Shl`, a large count shifts everything out.
    Shr,
}

/// A comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compare {
    /// `a == b`.
    Equal,
    /// `a != b`.
    NotEqual,
    /// `a < b`.
    Less,
    /// `a <= b`.
    LessEqual,
}

/// An atomic operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Atomic {
    /// What it leaves in memory.
    pub update: Update,
    /// What other accesses it orders.
    pub ordering: Ordering,
    /// Makes an `Exchange` a compare-and-swap: a place is changed only if it holds this.
    pub expected: Option<Value>,
}

/// What an atomic operation leaves in memory. All take 32-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Update {
    /// The sum, also of f16, bf16 or f32.
    Add,
    /// The smaller, also of those. A NaN loses to a number.
    Min,
    /// The larger, likewise.
    Max,
    /// The conjunction of bits.
    And,
    /// Their disjunction.
    Or,
    /// Their exclusive or.
    Xor,
    /// The operand.
    Exchange,
}

impl Update {
    /// The function of what was there and the operand, unless the operand replaces it.
    pub fn function(self) -> Option<Binary> {
        Some(match self {
            Update::Add => Binary::Add,
            Update::Min => Binary::Min,
            Update::Max => Binary::Max,
            Update::And => Binary::And,
            Update::Or => Binary::Or,
            Update::Xor => Binary::Xor,
            Update::Exchange => return None,
        })
    }
}

/// What an atomic operation orders, for the whole device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ordering {
    /// Nothing but the accesses to its own place.
    Relaxed,
    /// The workgroup's later accesses see what was released to the value that it reads.
    Acquire,
    /// Whoever acquires what it writes sees the workgroup's earlier accesses.
    Release,
    /// Both.
    AcquireRelease,
}

/// What requantising does with NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nan {
    /// It stays NaN, and the input is rounded once.
    Keep,
    /// It becomes +0, and the input is narrowed to f16 first.
    Zero,
    /// As `Zero`, but the kernel expects none: in `fast`, a NaN gives any value, and a zero may
    /// lose its sign.
    Absent,
    /// As `Absent`, and in `fast` so does a magnitude above 448.
    InRange,
}

/// One stage of a reduction. The row is cut into runs of `count × stride` elements, and each run
/// becomes `stride` elements: the one at `i` folds those at `i`, `i + stride` and so on. Elements
/// past the row's end are left out. The last stage leaves one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fold {
    /// The distance between the elements that are folded.
    pub stride: u32,
    /// How many are folded.
    pub count: u32,
    /// If set, neighbours are paired until one is left, and an odd last one waits for the next
    /// round. Otherwise they are taken from left to right.
    pub pairwise: bool,
}

impl Fold {
    /// The length of a row of `length` elements after this stage.
    pub fn length_after(self, length: u32) -> u32 {
        let run = self.stride.saturating_mul(self.count);
        length / run * self.stride + (length % run).min(self.stride)
    }

    /// The order for a row of `length` where a kernel states none: runs of 32 from left to right,
    /// then by halves.
    pub fn default_order(length: u32) -> Vec<Fold> {
        let runs = Fold { stride: 32, count: length.div_ceil(32), pairwise: false };
        let halves = [16, 8, 4, 2, 1].map(|stride| Fold { stride, count: 2, pairwise: false });
        std::iter::once(runs).chain(halves).filter(|fold| fold.stride < length).collect()
    }
}

/// What a load reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// The signature's tensor of this number.
    Tensor(u32),
    /// The signature's weight of this number.
    Weight(u32),
    /// A tile, which has two axes.
    Tile(Value),
}

/// Which place of a source each element of a tile stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// The tile's shape.
    pub shape: Shape,
    /// One for each axis of the source.
    pub indices: Vec<Index>,
    /// Where it is false, a load gives zero and a store does nothing.
    pub mask: Option<Value>,
}

/// An index on one axis: `start`, plus the element's own row or column number if `along` says so.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// An `i32` tile that broadcasts to the access's shape.
    pub start: Value,
    /// The tile's axis that runs along this one.
    pub along: Option<Axis>,
    /// What an index outside the extent means. Stores always have `Zero`.
    pub edge: Edge,
}

/// What an index `i` outside an extent `n` means. An empty tensor reads as zero under every rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Edge {
    /// A load gives zero, and a store does nothing.
    Zero,
    /// It is `max(min(i, n - 1), 0)`.
    Clamp,
    /// It is `max(min(|i|, 2n - 2 - |i|), 0)` in wrapping `i32`: a reflection that does not
    /// repeat the edge.
    Mirror,
}

impl Access {
    fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.indices.iter_mut().map(|index| &mut index.start).chain(&mut self.mask)
    }

    /// The starts, and then the mask.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.indices.iter().map(|index| index.start).chain(self.mask)
    }
}

impl Op {
    /// Whether all that it does is to give one result.
    pub fn is_pure(&self) -> bool {
        !matches!(
            self,
            Op::Store(..) | Op::Atomic(..) | Op::For { .. } | Op::Break(_) | Op::If { .. }
        )
    }

    /// The values that it reads, not counting those read inside its blocks.
    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Op::Constant(..) | Op::Argument(_) | Op::Workgroup(_) | Op::Iota(..) => vec![],
            Op::Unary(_, a)
            | Op::Convert(_, a)
            | Op::Bitcast(_, a)
            | Op::Broadcast(a, _)
            | Op::Transpose(a)
            | Op::Reshape(a, _)
            | Op::Slice { tile: a, .. }
            | Op::Reduce(_, a, _)
            | Op::Butterfly { tile: a, .. }
            | Op::Break(a)
            | Op::If { condition: a, .. }
            | Op::Requantise(_, a) => vec![a],
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => vec![a, b],
            Op::Fma(a, b, c)
            | Op::Select(a, b, c)
            | Op::Gemm { a, b, c, .. }
            | Op::RmsNorm { x: a, gain: b, epsilon: c, .. } => vec![a, b, c],
            Op::Concat(_, parts) => parts.iter_mut().collect(),
            Op::Load(Source::Tensor(_) | Source::Weight(_), access) => {
                access.operands_mut().collect()
            }
            Op::Load(Source::Tile(a), access) | Op::Store(_, access, a) => {
                access.operands_mut().chain([a]).collect()
            }
            Op::Atomic(atomic, _, access, a) => {
                access.operands_mut().chain([a]).chain(&mut atomic.expected).collect()
            }
            Op::For { count, initial, .. } => [count].into_iter().chain(initial).collect(),
            Op::SoftmaxCubic(a, scalars, _) => [a].into_iter().chain(scalars).collect(),
        }
    }

    /// As [`Op::operands_mut`], by value.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Op::For { count, initial, .. } => [&[*count], &initial[..]].concat(),
            Op::If { condition, .. } => vec![*condition],
            _ => self.clone().operands_mut().into_iter().map(|value| *value).collect(),
        }
    }

    /// The blocks inside it.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Op::For { body, .. } => vec![body],
            Op::If { then, otherwise, .. } => vec![then, otherwise],
            _ => vec![],
        }
    }

    /// As [`Op::blocks`], to change them.
    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Op::For { body, .. } => vec![body],
            Op::If { then, otherwise, .. } => vec![then, otherwise],
            _ => vec![],
        }
    }
}
