//! Formulas over a kernel's scalar arguments, for tensor extents and the grid.

use serde::{Deserialize, Serialize};
use std::fmt;

/// An integer formula that a host can evaluate before a launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Expr {
    /// A number.
    Constant(i32),
    /// The scalar argument of this name.
    Scalar(String),
    /// A sum.
    Add(Box<[Expr; 2]>),
    /// A difference.
    Sub(Box<[Expr; 2]>),
    /// A product.
    Mul(Box<[Expr; 2]>),
    /// A quotient, rounded toward zero.
    Div(Box<[Expr; 2]>),
}

impl Expr {
    /// Its value, or `None` if a scalar is unknown, a step leaves `i32`, or a divisor is zero.
    pub fn evaluate(&self, scalar: &dyn Fn(&str) -> Option<i32>) -> Option<i32> {
        let apply = |[a, b]: &[Expr; 2], f: fn(i32, i32) -> Option<i32>| {
            f(a.evaluate(scalar)?, b.evaluate(scalar)?)
        };
        match self {
            Expr::Constant(value) => Some(*value),
            Expr::Scalar(name) => scalar(name),
            Expr::Add(pair) => apply(pair, i32::checked_add),
            Expr::Sub(pair) => apply(pair, i32::checked_sub),
            Expr::Mul(pair) => apply(pair, i32::checked_mul),
            Expr::Div(pair) => apply(pair, i32::checked_div),
        }
    }

    /// Whether it names this scalar.
    pub fn mentions(&self, scalar: &str) -> bool {
        match self {
            Expr::Constant(_) => false,
            Expr::Scalar(name) => name == scalar,
            Expr::Add(pair) | Expr::Sub(pair) | Expr::Mul(pair) | Expr::Div(pair) => {
                pair.iter().any(|side| side.mentions(scalar))
            }
        }
    }

    /// Its value, if that depends on no scalar.
    pub fn as_constant(&self) -> Option<i32> {
        self.evaluate(&|_| None)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pair, sign) = match self {
            Expr::Constant(value) => return write!(f, "{value}"),
            Expr::Scalar(name) => return f.write_str(name),
            Expr::Add(pair) => (pair, '+'),
            Expr::Sub(pair) => (pair, '-'),
            Expr::Mul(pair) => (pair, '*'),
            Expr::Div(pair) => (pair, '/'),
        };
        let [a, b] = pair.each_ref().map(|side| match side {
            Expr::Constant(_) | Expr::Scalar(_) => side.to_string(),
            _ => format!("({side})"),
        });
        write!(f, "{a} {sign} {b}")
    }
}
