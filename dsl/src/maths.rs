//! Element-wise functions and matrix products.

use crate::context::refuse;
use crate::element::known;
use crate::tile::operation;
use crate::{Bool, Element, Float, Operand, Tile};
use std::f64::consts::{LN_2, LOG2_E};
use tilekiln_ir as ir;
use tilekiln_ir::tile::{Binary, Compare, Op, Unary};

macro_rules! f32_functions {
    ($($(#[$doc:meta])* $name:ident $function:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            self.widened().unary(Unary::$function).convert(self.element())
        }
    )*};
}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $function:ident $left:literal $right:literal)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl Operand<E>) -> Tile<Bool> {
            let sides = [self.value, self.alike(other).value];
            operation!(Op::Compare(Compare::$function, sides[$left]?, sides[$right]?))
        }
    )*};
}

/// These are computed in f32, and rounded to the tile's own type.
impl<E: Float> Tile<E> {
    /// As f32 if it is a float. Anything else is left for the next operation to refuse.
    #[track_caller]
    pub(crate) fn widened(self) -> Self {
        let wide =
            |element: ir::Element| if element.is_float() { ir::Element::F32 } else { element };
        self.convert(self.element().map(wide))
    }

    f32_functions! {
        /// The greatest whole number that is not above.
        floor Floor
        /// The nearest whole number, ties to even.
        round Round
        /// The square root.
        sqrt Sqrt
        /// `1 / sqrt(x)`.
        rsqrt Rsqrt
        /// `2^x`.
        exp2 Exp2
        /// The base-2 logarithm.
        log2 Log2
        /// The sine of an angle in radians.
        sin Sin
        /// The cosine of an angle in radians.
        cos Cos
        /// The hyperbolic tangent.
        tanh Tanh
    }

    /// `e^x`, as `exp2(x * log2(e))`.
    #[track_caller]
    pub fn exp(self) -> Self {
        (self.widened() * LOG2_E).exp2().convert(self.element())
    }

    /// The natural logarithm, as `log2(x) * ln(2)`.
    #[track_caller]
    pub fn ln(self) -> Self {
        (self.widened().log2() * LN_2).convert(self.element())
    }

    /// Where it is not a number.
    #[track_caller]
    pub fn is_nan(self) -> Tile<Bool> {
        let only_stored = matches!(self.element(), Some(ir::Element::E4M3 | ir::Element::E5M2));
        let comparable = if only_stored { self.widened() } else { self };
        comparable.ne(comparable)
    }
}

impl<E: Element> Tile<E> {
    comparisons! {
        /// Where `self == other`.
        eq Equal 0 1
        /// Where `self != other`.
        ne NotEqual 0 1
        /// Where `self < other`.
        lt Less 0 1
        /// Where `self <= other`.
        le LessEqual 0 1
        /// Where `self > other`.
        gt Less 1 0
        /// Where `self >= other`.
        ge LessEqual 1 0
    }

    /// The magnitude.
    #[track_caller]
    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    /// The smaller of each pair. A NaN loses to a number.
    #[track_caller]
    pub fn min(self, other: impl Operand<E>) -> Self {
        self.binary(Binary::Min, other)
    }

    /// The larger of each pair. A NaN loses to a number.
    #[track_caller]
    pub fn max(self, other: impl Operand<E>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// The upper half of the 64-bit product of `U32` or `I32`.
    #[track_caller]
    pub fn mulhi(self, other: impl Operand<E>) -> Self {
        self.binary(Binary::MulHigh, other)
    }

    /// The nearest value from `low` to `high`. A NaN stays, and a NaN limit gives NaN.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<E>, high: impl Operand<E>) -> Self {
        if self.element().is_some_and(ir::Element::is_float) {
            return self.binary(Binary::Maximum, low).binary(Binary::Minimum, high);
        }
        self.max(low).min(high)
    }
}

/// `a * b + c`, rounded once.
#[track_caller]
pub fn fma<E: Float>(a: Tile<E>, b: impl Operand<E>, c: impl Operand<E>) -> Tile<E> {
    let (b, c) = (a.alike(b), a.alike(c));
    operation!(Op::Fma(a.value?, b.value?, c.value?))
}

/// `then` where `condition` holds, and `otherwise` elsewhere.
#[track_caller]
pub fn select<E: Element>(
    condition: Tile<Bool>,
    then: impl Operand<E>,
    otherwise: impl Operand<E>,
) -> Tile<E> {
    let element = match then.own_element().or(otherwise.own_element()) {
        None if !crate::context::has_failed() => known::<E>(),
        element => element.or(E::KNOWN),
    };
    let (then, otherwise) = (then.into_tile(element), otherwise.into_tile(element));
    operation!(Op::Select(condition.value?, then.value?, otherwise.value?))
}

/// `c + a × b`, on the matrix units. The operands are floats of one type, and `c` is f16
/// or f32. Or they are `I8` or `U8`, and `c` is an `I32`, which wraps.
///
/// `c` may be a row of biases, a column or a scalar. Products are added in f32, and the sum is
/// rounded to `c`'s type at the end.
#[track_caller]
pub fn gemm<E: Element, C: Element>(a: Tile<E>, b: Tile<E>, c: Tile<C>) -> Tile<C> {
    gemm_in_steps(a, b, c, a.shape()[1])
}

/// As [`gemm`], but an f16 sum is also rounded after every `step` products.
#[track_caller]
pub fn gemm_in_steps<E: Element, C: Element>(
    a: Tile<E>,
    b: Tile<E>,
    c: Tile<C>,
    step: i32,
) -> Tile<C> {
    if step < 1 {
        return Tile::new(refuse(format!("the step of `gemm` is {step}"), "it must be at least 1"));
    }
    let product = [a.shape()[0], b.shape()[1]];
    // An accumulator that cannot fit is left for `gemm` to refuse, in its own words.
    let fits = (0..2).all(|axis| [1, product[axis]].contains(&c.shape()[axis]));
    let c = if fits { c.broadcast(product) } else { c };
    let step = (c.element() == Some(ir::Element::F16)).then_some(step as u32);
    operation!(Op::Gemm { a: a.value?, b: b.value?, c: c.value?, step })
}
