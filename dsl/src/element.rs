//! Element types as Rust types, so that rustc checks them.

use tilekiln_ir as ir;

mod sealed {
    pub trait Sealed {
        /// The IR's type, unless it is only known when the kernel is built.
        const KNOWN: Option<tilekiln_ir::Element>;
    }
}

/// The type of a tile's or tensor's elements.
pub trait Element: sealed::Sealed + Copy + std::fmt::Debug + Send + Sync + 'static {
    /// Its size in memory; 0 for [`Any`].
    const BYTES: i32;
}

/// An element type that mixes with `i32` literals.
pub trait Signed: Element {}

/// An element type that mixes with `u32` literals.
pub trait Unsigned: Element {}

/// An element type that mixes with `f64` literals too.
pub trait Float: Signed {}

macro_rules! elements {
    ($($(#[$doc:meta])* $name:ident, $bytes:literal, $known:expr, [$($kind:ident),*];)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name {}
        impl sealed::Sealed for $name {
            const KNOWN: Option<ir::Element> = $known;
        }
        impl Element for $name {
            const BYTES: i32 = $bytes;
        }
        $(impl $kind for $name {})*
    )*};
}

elements! {
    /// A truth value. Tiles hold it; tensors do not.
    Bool, 1, Some(ir::Element::Bool), [];
    /// An unsigned byte.
    U8, 1, Some(ir::Element::U8), [Unsigned];
    /// An unsigned 16-bit integer.
    U16, 2, Some(ir::Element::U16), [Unsigned];
    /// An unsigned 32-bit integer.
    U32, 4, Some(ir::Element::U32), [Unsigned];
    /// A signed 32-bit integer, the type of indices.
    I32, 4, Some(ir::Element::I32), [Signed];
    /// A signed byte.
    I8, 1, Some(ir::Element::I8), [Signed];
    /// A signed 64-bit integer. Each takes two registers.
    I64, 8, Some(ir::Element::I64), [Signed];
    /// OCP FP8 E5M2. It is stored, converted and multiplied by `gemm`, and has no other arithmetic.
    E5M2, 1, Some(ir::Element::E5M2), [Signed, Float];
    /// OCP FP8 E4M3. It is stored, converted and multiplied by `gemm`, and has no other arithmetic.
    E4M3, 1, Some(ir::Element::E4M3), [Signed, Float];
    /// IEEE binary16.
    F16, 2, Some(ir::Element::F16), [Signed, Float];
    /// bfloat16. Each operation on it is computed in f32, and rounded.
    BF16, 2, Some(ir::Element::BF16), [Signed, Float];
    /// IEEE binary32.
    F32, 4, Some(ir::Element::F32), [Signed, Float];
    /// A type that is checked only when the kernel is built, as a descriptor's are.
    Any, 0, None, [Signed, Float];
}

/// The IR's name for `E`, or an error where a definite type is needed and `E` is [`Any`].
#[track_caller]
pub(crate) fn known<E: Element>() -> Option<ir::Element> {
    E::KNOWN.or_else(|| {
        crate::context::refuse("`Any` is not a definite element type", "name one, such as `F32`")
    })
}
