//! The tile IR: target-free SSA over two-dimensional tiles, with structured loops and branches.
//!
//! A kernel is the program of one workgroup. Every value is a tile of static shape; a scalar is a
//! 1×1 tile. Element-wise operations, indices and masks *broadcast*: an axis of extent 1 repeats
//! to fit the other operands. The comments on [`Op`] are the specification, and the interpreter
//! is its executable form.
//!
//! Floating-point operations round once, ties to even, and keep f16 subnormals. Four things may
//! differ between devices even in `exact`: the sign and payload of a NaN, the sign of
//! `min(0, -0)` and `max(0, -0)`, f32 subnormals (which may be flushed), and which of several
//! stores to one place in one operation wins.

mod builder;
mod expand;
mod fast_math;
mod op;
mod sequence;
mod specialise;
pub(crate) mod text;
mod tuning;
mod typing;
mod verify;
mod wide;

pub use builder::Builder;
pub use expand::expand;
pub use expand::expand_norms;
pub use fast_math::FastMath;
pub use op::*;
pub use specialise::specialise;
pub use text::parse::parse;
pub use tuning::Tuning;
pub use typing::{LARGEST_TILE_ELEMENTS, result_type};
pub use verify::verify_program;
pub(crate) use verify::{DEEPEST_NESTING, check_results};
pub use verify::{check_case, check_identifier, check_scalar, check_tensor, check_weight};
pub use verify::{check_signature, verify};

use crate::signature::Signature;
use crate::{Element, Location};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A value's number in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value(pub u32);

impl Value {
    /// Its place in side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Rows and columns, each at least 1.
pub type Shape = [u32; 2];

/// The shape of a scalar.
pub const SCALAR: Shape = [1, 1];

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    /// The type of its elements.
    pub element: Element,
    /// Its rows and columns.
    pub shape: Shape,
}

impl Type {
    /// An `i32` scalar.
    pub const INDEX: Type = Type { element: Element::I32, shape: SCALAR };

    /// A tile's type.
    pub fn new(element: Element, shape: Shape) -> Type {
        Type { element, shape }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shape {
            SCALAR => write!(f, "{}", self.element),
            [rows, columns] => write!(f, "{}[{rows}x{columns}]", self.element),
        }
    }
}

/// What is known of a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueInfo {
    /// Its type.
    pub ty: Type,
    /// The name that the user gave it, which need not be unique.
    pub name: Option<String>,
    /// What the operation that defines it is allowed.
    pub allowed: FastMath,
}

impl ValueInfo {
    /// Of a value with no name and no flags.
    pub fn new(ty: Type) -> ValueInfo {
        ValueInfo { ty, name: None, allowed: FastMath::NONE }
    }
}

/// An operation, and the values that it defines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inst {
    /// None for a store or `Break`, any number for a loop or branch, and otherwise one.
    pub results: Vec<Value>,
    /// The operation.
    pub op: Op,
    /// Where the user wrote it.
    pub location: Location,
}

/// Instructions in order. They may use what was defined before them, here or in enclosing blocks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// In a loop's body, the counter and then the carried values. Otherwise none.
    pub params: Vec<Value>,
    /// The instructions.
    pub insts: Vec<Inst>,
    /// The next iteration's carried values, or a branch's results.
    pub yields: Vec<Value>,
}

impl Block {
    /// Calls `visit` on every instruction, a loop or branch before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            visit(inst);
            inst.op.blocks().into_iter().for_each(|block| block.walk(visit));
        }
    }

    /// Whether it is the body of a loop that may end early.
    pub fn breaks(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Break(_)))
    }
}

/// A whole kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Its name, arguments and grid.
    pub signature: Signature,
    /// Its values, by number.
    pub values: Vec<ValueInfo>,
    /// Its program.
    pub body: Block,
    /// Where the user declared it.
    pub location: Location,
    /// Its tunable constants. The text form leaves them out.
    pub tuning: Tuning,
}

impl Kernel {
    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    /// What the operation that defines `value` is allowed.
    pub fn allowed(&self, value: Value) -> FastMath {
        self.values[value.index()].allowed
    }

    /// Whether what the tensor of this number holds before a launch can matter.
    pub fn reads(&self, tensor: usize) -> bool {
        let (mut found, mut exchanged) = (false, Vec::new());
        self.body.walk(&mut |inst| match inst.op {
            Op::Atomic(Atomic { update: Update::Exchange, expected: None, .. }, n, ..)
                if n as usize == tensor =>
            {
                exchanged.push(inst.results[0]);
            }
            Op::Load(Source::Tensor(n), _) | Op::Atomic(_, n, ..) => {
                found |= n as usize == tensor;
            }
            _ => {}
        });
        if found || exchanged.is_empty() {
            return found;
        }
        // An exchange whose result nobody reads is a store.
        self.body.walk(&mut |inst| {
            let yields =
                inst.op.blocks().into_iter().flat_map(|block| block.yields.iter().copied());
            found |= yields.chain(inst.op.operands()).any(|value| exchanged.contains(&value));
        });
        found
    }

    /// Removes the [pure](Op::is_pure) operations whose results nothing reads.
    pub fn remove_unused(&mut self) {
        fn sweep(block: &mut Block, is_read: &mut [bool]) {
            block.yields.iter().for_each(|value| is_read[value.index()] = true);
            block.insts.reverse();
            block.insts.retain_mut(|inst| {
                let stays = !inst.op.is_pure() || is_read[inst.results[0].index()];
                inst.op.blocks_mut().into_iter().for_each(|inner| sweep(inner, is_read));
                inst.op.operands().iter().for_each(|value| is_read[value.index()] |= stays);
                stays
            });
            block.insts.reverse();
        }
        sweep(&mut self.body, &mut vec![false; self.values.len()]);
    }
}
