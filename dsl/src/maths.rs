//! Element-wise functions, reductions and matrix products.

use crate::context::refuse;
use crate::element::known;
use crate::tile::operation;
use crate::{Bool, Element, Float, Operand, Tile};
use std::f64::consts::{LN_2, LOG2_E};
use tilekiln_ir as ir;
use tilekiln_ir::tile::{self, Binary, Compare, Op, Unary};

/// One stage of a sum whose order matters.
///
/// A row is cut into runs of `count × stride` elements, and each run becomes `stride` elements:
/// the one at `i` adds those at `i`, `i + stride` and so on. The last stage must leave one element.
/// A stated order adds in the tile's own type. An empty list of stages states none: the sum is then
/// an f32, in an order that in `exact` is also the same on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold(tile::Fold);

impl Fold {
    /// Adds from left to right.
    pub const fn serial(stride: i32, count: i32) -> Fold {
        Fold(tile::Fold { stride: stride as u32, count: count as u32, pairwise: false })
    }

    /// Adds neighbours until one is left; an odd last one waits for the next round.
    pub const fn pairwise(stride: i32, count: i32) -> Fold {
        Fold(tile::Fold { pairwise: true, ..Fold::serial(stride, count).0 })
    }
}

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

    /// The mean of each row, as a column. That of a constant row is that constant.
    #[track_caller]
    pub fn row_mean(self) -> Self {
        self.wide_row_mean().convert(self.element())
    }

    #[track_caller]
    pub(crate) fn wide_row_mean(self) -> Self {
        if let Some(ty) = self.ty().filter(|ty| !ty.element.is_float()) {
            return Tile::new(refuse(format!("a mean was given {ty}"), "convert it to f32 first"));
        }
        let (wide, length) = (self.widened(), self.shape()[1]);
        let mean = wide.row_sum() / length;
        // An f32 holds the sum of so many equal halves exactly, and so its quotient is exact.
        if self.element() == Some(ir::Element::F16) && length <= 1 << 13 {
            return mean;
        }
        let greatest = wide.row_max();
        select(greatest.eq(wide.row_min()) & !mean.is_nan(), greatest, mean)
    }

    /// Where it is not a number.
    #[track_caller]
    pub fn is_nan(self) -> Tile<Bool> {
        let only_stored = matches!(self.element(), Some(ir::Element::E4M3 | ir::Element::BF16));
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

    /// The nearest value from `low` to `high`. A NaN stays, and a NaN limit gives NaN.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<E>, high: impl Operand<E>) -> Self {
        if self.element().is_some_and(ir::Element::is_float) {
            return self.binary(Binary::Maximum, low).binary(Binary::Minimum, high);
        }
        self.max(low).min(high)
    }

    /// The sum of each row, as a column. Halves are added in f32, and the sum is rounded once.
    #[track_caller]
    pub fn row_sum(self) -> Self {
        self.row_sum_in(&[])
    }

    /// The sum of each row, added in this order.
    #[track_caller]
    pub fn row_sum_in(self, order: &[Fold]) -> Self {
        if order.is_empty() && self.element() == Some(ir::Element::F16) {
            return self.convert::<E>(Some(ir::Element::F32)).row_sum().convert(self.element());
        }
        operation!(Op::Reduce(Binary::Add, self.value?, self.order(order)))
    }

    /// The least element of each row, as a column. A NaN loses to a number.
    #[track_caller]
    pub fn row_min(self) -> Self {
        operation!(Op::Reduce(Binary::Min, self.value?, self.order(&[])))
    }

    /// The greatest element of each row, as a column. A NaN loses to a number.
    #[track_caller]
    pub fn row_max(self) -> Self {
        operation!(Op::Reduce(Binary::Max, self.value?, self.order(&[])))
    }

    pub(crate) fn order(self, order: &[Fold]) -> Vec<tile::Fold> {
        match order {
            [] => tile::Fold::default_order(self.shape()[1] as u32),
            _ => order.iter().map(|fold| fold.0).collect(),
        }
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

/// `c + a × b`, on the matrix units. The operands are E4M3, f16 or f32, and `c` is f16 or f32.
///
/// `c` may be a row of biases, a column or a scalar. Products are added in f32, and the sum is
/// rounded to `c`'s type at the end.
#[track_caller]
pub fn gemm<E: Float, C: Float>(a: Tile<E>, b: Tile<E>, c: Tile<C>) -> Tile<C> {
    gemm_in_steps(a, b, c, a.shape()[1])
}

/// As [`gemm`], but an f16 sum is also rounded after every `step` products.
#[track_caller]
pub fn gemm_in_steps<E: Float, C: Float>(a: Tile<E>, b: Tile<E>, c: Tile<C>, step: i32) -> Tile<C> {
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
