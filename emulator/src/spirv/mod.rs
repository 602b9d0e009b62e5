//! Executes SPIR-V compute modules, as the SPIR-V 1.6 and Vulkan 1.4 specifications define them.
//!
//! A module is assumed to pass `spirv-val`; its buffers are device addresses in push constants.
//! What the specifications leave open is chosen so that code which relies on it goes wrong:
//!
//! - Undefined values are poison, which is all ones: NaN in every floating-point format.
//! - The seed decides which lane and component hold each element of a cooperative matrix, unless the
//!   device has a driver's [`Layouts`].
//! - Subgroups run one after another between barriers, in an order that alternates.
//! - As in Mesa's drivers, a conversion from f32 to f16 and back is removed unless both halves
//!   are exact, GLSL's `Fma` of f16 is not fused, and `PackHalf2x16` rounds toward zero.
//! - `Fma` of f32 is fused, as in most drivers, except on an `:inexact` device.
//!
//! A subgroup's lanes run in lockstep and writes are visible at once, so a missing subgroup barrier
//! or wrong memory semantics go unnoticed.
//!
//! Instructions that only name values (bit casts, extracts, phis, accesses to variables at
//! constant indices) are not counted. Any other counts once, however wide its type.

mod access;
mod arithmetic;
mod atomic;
mod composite;
mod control;
mod convert;
mod decoder;
mod extended;
mod globals;
mod layouts;
mod machine;
mod matrix;
mod number;
mod parse;
mod per_element;
mod subgroup;
mod types;

pub use layouts::Layouts;
pub use machine::Program;
pub use number::Number;

use crate::{Error, Result};

/// A cooperative-matrix product that a device lists: M x K times K x N, at subgroup scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixConfiguration {
    /// Rows of A and of the accumulator.
    pub m: u32,
    /// Columns of B and of the accumulator.
    pub n: u32,
    /// Columns of A, and rows of B.
    pub k: u32,
    /// The component type of A and B.
    pub operand: Number,
    /// The component type of C and of the result.
    pub accumulator: Number,
}

/// The Vulkan device to emulate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Lanes of a subgroup: 8, 16, 32 or 64.
    pub subgroup_size: u32,
    /// A module that uses any other matrix type or product is refused.
    pub matrices: Vec<MatrixConfiguration>,
    /// The most shared memory that a workgroup may declare.
    pub shared_limit_bytes: u32,
    /// How matrices are spread over lanes.
    pub layouts: Layouts,
    /// Decides shuffled layouts, and which subgroup runs first.
    pub seed: u64,
    /// How products of floating-point matrices add.
    pub sums: crate::MatrixSums,
}

/// Decodes the compute entry point `entry` of `module` for `device`.
pub fn load(module: &[u8], entry: &str, device: &Device) -> Result<Program> {
    let size = device.subgroup_size;
    ensure!([8, 16, 32, 64].contains(&size), "the subgroup size is {size}; use 8, 16, 32 or 64");
    let module = parse::Module::parse(module)?;
    decoder::Decoder::new(&module, device).decode(entry)
}

/// Returns a formatted error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error(format!($($message)*)));
        }
    };
}
use ensure;

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}
