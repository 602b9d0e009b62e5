//! A plan with its groups and repeats written out: a list of launches, and the tensors between them.
//!
//! Its sizes are formulas of its *variables*, the parameters that are plain numbers. So a runtime with
//! no compiler can run it on inputs of any size for which its conditions hold.

use crate::Element;
use crate::storage::Storage;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The place of a formula in its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Number(pub u32);

/// How a number follows from earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Formula {
    /// The bits of an f64.
    Constant(u64),
    /// The variable at this place.
    Variable(u32),
    /// A function of one number is given it twice.
    Apply(Function, Number, Number),
}

/// A function of f64s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is Rust's of that name, and `Round` ties to even")]
pub enum Function {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    Floor,
    Ceil,
    Trunc,
    Round,
}

impl Function {
    /// Its result. NaN stands for a number that is not known, and spreads.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Function::Add => a + b,
            Function::Sub => a - b,
            Function::Mul => a * b,
            Function::Div => a / b,
            Function::Rem => a % b,
            Function::Min => a.min(b),
            Function::Max => a.max(b),
            Function::Floor => a.floor(),
            Function::Ceil => a.ceil(),
            Function::Trunc => a.trunc(),
            Function::Round => a.round_ties_even(),
        }
    }
}

/// Two numbers that must be equal, or the plan has to be built again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    /// What a run has, and what it must have.
    pub sides: [Number; 2],
    /// The first of them, in words.
    pub what: String,
}

/// Where a tensor comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The caller gives it.
    Input,
    /// It starts as zeros, and lasts from run to run.
    State,
    /// One step writes it.
    Result,
}

/// A dense tensor, or another shape for the memory of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tensor {
    /// ASCII letters, digits, `_` and dots.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Outermost first.
    pub extents: Vec<Number>,
    /// Never strided.
    pub storage: Storage,
    /// Where it comes from.
    pub role: Role,
}

/// One launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// With those of the groups and rounds that it is in, as in `layer1.0.conv1`.
    pub name: String,
    /// Its place in the plan's kernels.
    pub kernel: usize,
    /// In the signature's order.
    pub scalars: Vec<Number>,
    /// Places in the plan's tensors, in the signature's order.
    pub tensors: Vec<usize>,
    /// The name of each weight in a checkpoint, in the signature's order, and then that of their image.
    pub weights: Vec<String>,
}

/// A whole plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// An identifier.
    pub name: String,
    /// One line on what it does.
    pub summary: String,
    /// Each variable, and the value for which the plan was built.
    pub variables: Vec<(String, f64)>,
    /// Each parameter that is a number.
    pub parameters: Vec<(String, Number)>,
    /// Each comes after its operands.
    pub formulas: Vec<Formula>,
    /// They hold for the values in `variables`.
    pub conditions: Vec<Condition>,
    /// The names of its distinct kernels.
    pub kernels: Vec<String>,
    /// The inputs come first, in their order.
    pub tensors: Vec<Tensor>,
    /// Each output's place in `tensors`, with the name and the shape that the caller sees.
    pub outputs: Vec<(usize, Tensor)>,
    /// At least one.
    pub steps: Vec<Step>,
}

impl Plan {
    /// The tensors of one role, with their places.
    pub fn tensors_of(&self, role: Role) -> impl Iterator<Item = (usize, &Tensor)> + Clone {
        self.tensors.iter().enumerate().filter(move |(_, tensor)| tensor.role == role)
    }

    /// The value of every formula. A variable that `set` lacks has the one that the plan was built for.
    pub fn values(&self, set: &BTreeMap<String, f64>) -> Vec<f64> {
        self.evaluate(|(name, built)| *set.get(name).unwrap_or(built))
    }

    fn evaluate(&self, variable: impl Fn(&(String, f64)) -> f64) -> Vec<f64> {
        let mut values: Vec<f64> = Vec::with_capacity(self.formulas.len());
        for formula in &self.formulas {
            values.push(match *formula {
                Formula::Constant(bits) => f64::from_bits(bits),
                Formula::Variable(at) => variable(&self.variables[at as usize]),
                Formula::Apply(function, a, b) => {
                    function.apply(values[a.0 as usize], values[b.0 as usize])
                }
            });
        }
        values
    }

    /// Whether the plan was built for one value of this variable.
    pub fn fixes(&self, variable: usize) -> bool {
        let is_it =
            |side: Number| self.formulas[side.0 as usize] == Formula::Variable(variable as u32);
        self.conditions.iter().any(|condition| is_it(condition.sides[0]))
    }

    /// Adds to `set` the variables that the extents of these tensors decide. It checks nothing.
    pub fn infer(&self, given: &[(usize, Vec<u64>)], set: &mut BTreeMap<String, f64>) {
        let equations =
            given.iter().flat_map(|(at, found)| self.tensors[*at].extents.iter().zip(found));
        let equations: Vec<_> = equations.collect();
        // In `scale * height`, it is the one that no kernel was built for that varies.
        let fixed = self.variables.iter().enumerate().filter(|(at, _)| self.fixes(*at));
        for assumed in [BTreeMap::new(), fixed.map(|(_, it)| it.clone()).collect()] {
            loop {
                let values = self.evaluate(|(name, _)| {
                    *set.get(name).or(assumed.get(name)).unwrap_or(&f64::NAN)
                });
                let solve = |&(&extent, &found): &(&Number, &u64)| {
                    self.solve(extent, found as f64, &values)
                };
                let Some((name, value)) = equations.iter().find_map(solve) else { break };
                set.insert(name.clone(), value);
            }
        }
    }

    /// The one unknown variable of a formula, and the value that makes the formula `result`.
    fn solve(&self, mut number: Number, mut result: f64, values: &[f64]) -> Option<(&String, f64)> {
        let value = |side: Number| values[side.0 as usize];
        while value(number).is_nan() && result.is_finite() {
            let (function, a, b) = match self.formulas[number.0 as usize] {
                Formula::Variable(at) => return Some((&self.variables[at as usize].0, result)),
                Formula::Apply(function, a, b) => (function, a, b),
                Formula::Constant(_) => return None,
            };
            let is_left = value(a).is_nan();
            let other = value(if is_left { b } else { a });
            result = match function {
                Function::Add => result - other,
                Function::Sub if is_left => result + other,
                Function::Sub => other - result,
                Function::Mul => result / other,
                Function::Div if is_left => result * other,
                _ => return None,
            };
            number = if is_left { a } else { b };
        }
        None
    }
}
