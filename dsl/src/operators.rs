//! Rust's operators on tiles, with a literal on either side.

use crate::context::refuse;
use crate::tile::{constant, operation, wide_constant};
use crate::{Bool, Element, Float, I64, Signed, Tile, Unsigned};
use sealed::IntoTile;
use std::ops;
use tilekiln_ir as ir;
use tilekiln_ir::tile::{Binary, Op, Unary};

/// A tile of `E`, or a Rust number that is rounded to `E`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with a tile of `{E}`",
    note = "convert a tile with `.to::<{E}>()`; a build-time number is an `i32` or an `f64`"
)]
pub trait Operand<E: Element>: Copy + IntoTile<E> {}

mod sealed {
    use super::{Element, Tile, ir};

    pub trait IntoTile<E: Element>: Sized {
        /// `element` is the type of the other operands.
        #[track_caller]
        fn into_tile(self, element: Option<ir::Element>) -> Tile<E>;

        /// The element type, if this is a tile.
        fn own_element(self) -> Option<ir::Element> {
            None
        }

        /// The value, if this is a number.
        fn as_number(&self) -> Option<f64> {
            None
        }
    }
}

impl<E: Element> Operand<E> for Tile<E> {}
impl<E: Element> IntoTile<E> for Tile<E> {
    fn into_tile(self, _: Option<ir::Element>) -> Tile<E> {
        self
    }

    fn own_element(self) -> Option<ir::Element> {
        self.element()
    }
}

impl Operand<Bool> for bool {}
impl IntoTile<Bool> for bool {
    fn into_tile(self, element: Option<ir::Element>) -> Tile<Bool> {
        constant(element, self.into()).retyped()
    }
}

impl Operand<I64> for i64 {}
impl IntoTile<I64> for i64 {
    fn into_tile(self, _: Option<ir::Element>) -> Tile<I64> {
        wide_constant(self)
    }
}

macro_rules! literals {
    ($($number:ty: $kind:ident),*) => {$(
        impl<E: $kind> Operand<E> for $number {}
        impl<E: $kind> IntoTile<E> for $number {
            fn into_tile(self, element: Option<ir::Element>) -> Tile<E> {
                constant(element, self.into()).retyped()
            }

            fn as_number(&self) -> Option<f64> {
                Some((*self).into())
            }
        }
    )*};
}
literals!(f64: Float, i32: Signed, u32: Unsigned);

impl<E: Element> Tile<E> {
    /// `other` as a tile of this one's element type.
    #[track_caller]
    pub(crate) fn alike(self, other: impl Operand<E>) -> Self {
        other.into_tile(self.element())
    }

    #[track_caller]
    pub(crate) fn unary(self, function: Unary) -> Self {
        operation!(Op::Unary(function, self.value?))
    }

    #[track_caller]
    pub(crate) fn binary(self, function: Binary, other: impl Operand<E>) -> Self {
        let other = self.alike(other);
        if let (Binary::Shl | Binary::Shr, Some(count), Some(element)) =
            (function, other.integer(), self.element().filter(|element| element.is_integer()))
            && !(0..8 * i64::from(element.bytes())).contains(&count)
        {
            let allowed = format!("the count is from 0 to {}", 8 * element.bytes() - 1);
            return Tile::new(refuse(format!("this shifts {element} by {count}"), allowed));
        }
        operation!(Op::Binary(function, self.value?, other.value?))
    }
}

macro_rules! binary_operators {
    ($($name:ident $method:ident, $assign:ident $assign_method:ident, $function:ident;)*) => {$(
        impl<E: Element, R: Operand<E>> ops::$name<R> for Tile<E> {
            type Output = Tile<E>;
            #[track_caller]
            fn $method(self, other: R) -> Tile<E> {
                self.binary(Binary::$function, other)
            }
        }

        impl<E: Element, R: Operand<E>> ops::$assign<R> for Tile<E> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = self.binary(Binary::$function, other);
            }
        }

        binary_operators!(@left $name $method $function, f64: Float, i32: Signed, u32: Unsigned);
    )*};
    (@left $name:ident $method:ident $function:ident, $($number:ty: $kind:ident),*) => {$(
        impl<E: $kind> ops::$name<Tile<E>> for $number {
            type Output = Tile<E>;
            #[track_caller]
            fn $method(self, tile: Tile<E>) -> Tile<E> {
                tile.alike(self).binary(Binary::$function, tile)
            }
        }
    )*};
}

binary_operators! {
    Add add, AddAssign add_assign, Add;
    Sub sub, SubAssign sub_assign, Sub;
    Mul mul, MulAssign mul_assign, Mul;
    Div div, DivAssign div_assign, Div;
    Rem rem, RemAssign rem_assign, Rem;
    BitAnd bitand, BitAndAssign bitand_assign, And;
    BitOr bitor, BitOrAssign bitor_assign, Or;
    BitXor bitxor, BitXorAssign bitxor_assign, Xor;
    Shl shl, ShlAssign shl_assign, Shl;
    Shr shr, ShrAssign shr_assign, Shr;
}

impl<E: Element> ops::Neg for Tile<E> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl<E: Element> ops::Not for Tile<E> {
    type Output = Self;
    #[track_caller]
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
