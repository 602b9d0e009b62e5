//! Element-wise operations. The sign of a zero and the bits of a NaN are never let out: what is
//! bit-cast or divided by is a magnitude.

use super::facts::{Facts, power};
use super::generator::Generator;
use tilekiln_ir::Element::{self, BF16, Bool, E4M3, E5M2, F16, F32, I8, I32, I64, U8, U16, U32};
use tilekiln_ir::tile::{Axis, Binary, Compare, Fold, Nan, Op, Shape, Type, Unary, Value};

/// A list that rustc rejects unless it has every variant.
macro_rules! every {
    ($ty:ident: $($variant:ident),*) => {{
        let _ = |it: $ty| match it { $($ty::$variant => ()),* };
        &[$($ty::$variant),*]
    }};
}

pub(super) use every;

/// Those of integers come first. Add one of f32 at the end: the list is sliced by position.
pub(super) const UNARY: &[Unary] =
    every![Unary: Not, Neg, Abs, Floor, Round, Sqrt, Rsqrt, Exp2, Log2, Sin, Cos, Tanh];

/// Those of floats come first, and those of truth values last. It too is sliced by position.
pub(super) const BINARY: &[Binary] = every![Binary: Add, Sub, Mul, Div, Min, Max, Minimum, Maximum, MulHigh, Rem, Shl, Shr, And, Or, Xor];

pub(super) const COMPARE: &[Compare] = every![Compare: Equal, NotEqual, Less, LessEqual];

impl Generator {
    pub fn unary(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let function = self.dice.pick(match element {
            E4M3 | E5M2 => return None,
            F32 => &UNARY[1..],
            F16 | BF16 => &UNARY[1..3],
            I8 | I32 | I64 => &UNARY[..3],
            Bool | U8 | U16 | U32 => &UNARY[..1],
            other => unreachable!("{other:?} has no rule here"),
        });
        let mut a = self.tile(element, shape);
        if function == Unary::Exp2 {
            a = self.fit(a, Facts { bound: 16.0, ..Facts::MODERATE });
        } else if function == Unary::Rsqrt
            || matches!(function, Unary::Sqrt | Unary::Log2) && self.dice.percent(80)
        {
            a = self.magnitude(a);
        }
        Some(self.push(Op::Unary(function, a)))
    }

    /// A float that is not negative, nor -0, and seldom zero.
    fn magnitude(&mut self, value: Value) -> Value {
        let magnitude = self.push(Op::Unary(Unary::Abs, value));
        if self.dice.percent(20) {
            magnitude
        } else {
            self.with_constant(Binary::Add, magnitude, 0.75)
        }
    }

    pub fn binary(&mut self, Type { element, shape }: Type) -> Option<Value> {
        (!matches!(element, E4M3 | E5M2)).then(|| {
            let a = self.tile(element, shape);
            self.combine(a)
        })
    }

    /// A function of `a` and a new tile, of the type of `a`.
    pub fn combine(&mut self, a: Value) -> Value {
        let Type { element, shape } = self.ty(a);
        let function = self.dice.pick(match element {
            E4M3 | E5M2 => {
                let (condition, b) = (self.part(Bool, shape), self.part(element, shape));
                return self.push(Op::Select(condition, a, b));
            }
            F16 | F32 if self.dice.percent(30) => &BINARY[..1],
            F16 | BF16 | F32 => &BINARY[..8],
            Bool => &BINARY[12..],
            U8 | U16 | I8 | I64 => self.dice.pick(&[&BINARY[..6], &BINARY[9..]]),
            U32 | I32 => self.dice.pick(&[&BINARY[..6], &BINARY[8..]]),
            other => unreachable!("{other:?} has no rule here"),
        });
        let mut operands = [a, self.part(element, shape)];
        self.dice.shuffle(&mut operands);
        let [a, mut b] = operands;
        if function == Binary::Div && element.is_float() {
            b = self.magnitude(b);
            if self.dice.percent(30) {
                b = self.push(Op::Unary(Unary::Neg, b));
            }
        }
        self.push(Op::Binary(function, a, b))
    }

    /// A product that a sum reads, and that `fast` may fuse unless something else reads it too.
    pub fn sum_of_product(&mut self, Type { element, shape }: Type) -> Option<Value> {
        matches!(element, F16 | F32).then(|| {
            let [a, b] = self.operands(element, shape);
            let product = self.push(Op::Binary(Binary::Mul, a, b));
            let product = self.fit(product, Facts::any(element));
            let other = match self.dice.percent(30) {
                true => self.push(Op::Reduce(Binary::Max, product, Fold::default_order(shape[1]))),
                false => self.part(element, shape),
            };
            let mut terms = [product, other];
            self.dice.shuffle(&mut terms);
            self.push(Op::Binary(self.dice.pick(&BINARY[..2]), terms[0], terms[1]))
        })
    }

    /// One tile of this type and others that broadcast to it, in any order.
    fn operands<const N: usize>(&mut self, element: Element, shape: Shape) -> [Value; N] {
        let mut operands = [self.tile(element, shape); N];
        operands[1..].fill_with(|| self.part(element, shape));
        self.dice.shuffle(&mut operands);
        operands
    }

    pub fn fma(&mut self, Type { element, shape }: Type) -> Option<Value> {
        matches!(element, F16 | BF16 | F32).then(|| {
            let [a, b, c] = self.operands(element, shape);
            self.push(Op::Fma(a, b, c))
        })
    }

    pub fn compare(&mut self, Type { element, shape }: Type) -> Option<Value> {
        (element == Bool).then(|| {
            let [a, b] = self.operands(
                self.dice.pick(&[F32, F16, I32, I32, U32, U16, U8, Bool, BF16, I8, I64]),
                shape,
            );
            self.push(Op::Compare(self.dice.pick(COMPARE), a, b))
        })
    }

    pub fn select(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let [a, b] = self.operands(element, shape);
        let condition = self.part(Bool, shape);
        Some(self.push(Op::Select(condition, a, b)))
    }

    pub fn conversion(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let from = if self.dice.percent(5) { Bool } else { self.element() };
        let a = self.tile(from, shape);
        Some(self.push(Op::Convert(element, a)))
    }

    pub fn requantise(&mut self, Type { element, shape }: Type) -> Option<Value> {
        (element == E4M3).then(|| {
            let a = self.tile(self.dice.pick(&[F16, F32]), shape);
            self.push(Op::Requantise(
                self.dice.pick(&[Nan::Keep, Nan::Zero, Nan::Absent, Nan::InRange]),
                a,
            ))
        })
    }

    pub fn bitcast(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let alike = |from: &Element| from.bytes() == element.bytes() && *from != element;
        let from = self.dice.try_pick(Element::ALL[1..].iter().copied().filter(alike))?;
        let (a, facts) = match (from, element) {
            (_, Bool) | (E4M3 | I8, E5M2) | (F16, BF16) | (BF16, F16) => return None,
            (E4M3 | E5M2 | F16 | BF16 | F32, _) => {
                let a =
                    self.tile(if matches!(from, E4M3 | E5M2 | BF16) { F16 } else { from }, shape);
                // This replaces NaN, and the magnitude then has one zero.
                let a = self.with_constant(Binary::Max, a, -100.0);
                let a = self.push(Op::Unary(Unary::Abs, a));
                (self.convert(a, from), Facts::any(element))
            }
            (_, E5M2) => {
                let a = self.tile(from, shape);
                (self.with_constant(Binary::And, a, 0xbf), Facts::finite(2.0, power(-16)))
            }
            (_, F16) => {
                let a = self.tile(from, shape);
                (self.with_constant(Binary::And, a, 0xbfff), Facts::finite(2.0, power(-24)))
            }
            (_, BF16) => {
                let a = self.tile(from, shape);
                let a = self.with_constant(Binary::And, a, 0x80ff);
                (self.with_constant(Binary::Or, a, 0x3f00), Facts::finite(2.0, power(-8)))
            }
            (_, F32) => {
                let (a, mask) =
                    (self.tile(from, shape), self.push(Op::Constant(from, 0x81ff_ffff)));
                let a = self.push(Op::Binary(Binary::And, a, mask));
                (self.with_constant(Binary::Or, a, 0x3e00_0000), Facts::finite(2.0, power(-26)))
            }
            _ => (self.tile(from, shape), Facts::any(element)),
        };
        Some(self.push_known(Op::Bitcast(element, a), facts))
    }

    /// Each element's number in row-major order.
    pub fn numbering(&mut self, [rows, columns]: Shape) -> Value {
        if rows == 1 {
            return self.push(Op::Iota(Axis::Column, columns));
        }
        let row = self.push(Op::Iota(Axis::Row, rows));
        if columns == 1 {
            return row;
        }
        let start = self.with_constant(Binary::Mul, row, columns);
        let column = self.push(Op::Iota(Axis::Column, columns));
        self.push(Op::Binary(Binary::Add, start, column))
    }

    /// Truth values from the elements' places and a counter, which are true more often than not.
    pub fn simple_condition(&mut self, shape: Shape) -> Value {
        let (numbers, counter) = (self.numbering(shape), self.dice.pick(&self.counters).0);
        let sum = self.push(Op::Binary(Binary::Add, numbers, counter));
        let period = self.dice.pick(&[2, 3, 7, shape[0] * shape[1] + 1]);
        let phase = self.with_constant(Binary::Rem, sum, period);
        let limit = self.constant(I32, period * 2 / 3);
        self.push(Op::Compare(Compare::Less, phase, limit))
    }
}
