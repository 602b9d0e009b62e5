//! A plan's numbers. Each has a value, for the checks, and a formula, for runs at other sizes.

use std::collections::{HashMap, HashSet};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::plan::{Condition, Formula, Function, Number, Plan};

#[derive(Default)]
pub struct Numbers {
    /// With only its variables, formulas and conditions.
    plan: Plan,
    values: Vec<f64>,
    known: HashMap<Formula, Number>,
    required: HashSet<[Number; 2]>,
}

impl Numbers {
    pub fn finish(self) -> Plan {
        self.plan
    }

    pub fn value(&self, number: Number) -> f64 {
        self.values[number.0 as usize]
    }

    pub fn all(&self, numbers: &[Number]) -> Vec<f64> {
        numbers.iter().map(|&number| self.value(number)).collect()
    }

    fn add(&mut self, formula: Formula, value: f64) -> Number {
        *self.known.entry(formula).or_insert_with(|| {
            self.plan.formulas.push(formula);
            self.values.push(value);
            Number(self.values.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, value: f64) -> Number {
        self.add(Formula::Constant(value.to_bits()), value)
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.plan.variables.iter().any(|it| it.0 == name)
    }

    pub fn variable(&mut self, name: &str, value: f64) -> Number {
        // A launcher keeps its plan as JSON, which has no other numbers.
        if !value.is_finite() {
            return self.constant(value);
        }
        self.plan.variables.push((name.to_owned(), value));
        self.add(Formula::Variable(self.plan.variables.len() as u32 - 1), value)
    }

    fn as_constant(&self, number: Number) -> Option<f64> {
        matches!(self.plan.formulas[number.0 as usize], Formula::Constant(_))
            .then(|| self.value(number))
    }

    pub fn apply(&mut self, function: Function, a: Number, b: Number) -> Number {
        let value = function.apply(self.value(a), self.value(b));
        match (function, self.as_constant(a), self.as_constant(b)) {
            (_, Some(_), Some(_)) => self.constant(value),
            (Function::Add, Some(0.0), _) | (Function::Mul, Some(1.0), _) => b,
            (Function::Add | Function::Sub, _, Some(0.0))
            | (Function::Mul | Function::Div, _, Some(1.0)) => a,
            _ => self.add(Formula::Apply(function, a, b), value),
        }
    }

    pub fn of_one(&mut self, function: Function, number: Number) -> Number {
        self.apply(function, number, number)
    }

    pub fn product(&mut self, factors: &[Number]) -> Number {
        let one = self.constant(1.0);
        factors.iter().fold(one, |product, &factor| self.apply(Function::Mul, product, factor))
    }

    /// Whether the two are equal. If so, they must be in every run.
    pub fn require(&mut self, sides: [Number; 2], what: impl FnOnce() -> String) -> bool {
        let holds = sides[0] == sides[1] || self.value(sides[0]) == self.value(sides[1]);
        if holds && sides[0] != sides[1] && self.required.insert(sides) {
            self.plan.conditions.push(Condition { sides, what: what() });
        }
        holds
    }

    /// The value of a number on which a kernel or the list of steps depends.
    pub fn fix(&mut self, number: Number, what: impl FnOnce() -> String) -> f64 {
        let value = self.value(number);
        let constant = self.constant(value);
        let name = match self.plan.formulas[number.0 as usize] {
            Formula::Variable(at) => Some(format!("`{}`", self.plan.variables[at as usize].0)),
            _ => None,
        };
        self.require([number, constant], || name.unwrap_or_else(what));
        value
    }

    /// A kernel's formula, if `scalar` knows all that it names.
    pub fn extent(
        &mut self,
        formula: &Expr,
        scalar: &impl Fn(&str) -> Option<Number>,
    ) -> Option<Number> {
        let (function, [a, b]) = match formula {
            Expr::Constant(value) => return Some(self.constant((*value).into())),
            Expr::Scalar(name) => return scalar(name),
            _ => parts(formula)?,
        };
        let (a, b) = (self.extent(a, scalar)?, self.extent(b, scalar)?);
        let result = self.apply(function, a, b);
        Some(if function == Function::Div && result != a {
            self.of_one(Function::Trunc, result)
        } else {
            result
        })
    }

    /// The one unknown scalar of a kernel's formula, and the value that makes the formula `result`.
    pub fn solve<'a>(
        &mut self,
        formula: &'a Expr,
        result: Number,
        scalar: &impl Fn(&str) -> Option<Number>,
    ) -> Option<(&'a str, Number)> {
        if let Expr::Scalar(name) = formula {
            return scalar(name).is_none().then_some((name, result));
        }
        let (function, [a, b]) = parts(formula)?;
        let (unknown, result) = match (function, self.extent(a, scalar), self.extent(b, scalar)) {
            (Function::Add, None, Some(b)) => (a, self.apply(Function::Sub, result, b)),
            (Function::Add, Some(a), None) => (b, self.apply(Function::Sub, result, a)),
            (Function::Sub, None, Some(b)) => (a, self.apply(Function::Add, result, b)),
            (Function::Sub, Some(a), None) => (b, self.apply(Function::Sub, a, result)),
            (Function::Mul, None, Some(b)) => (a, self.apply(Function::Div, result, b)),
            (Function::Mul, Some(a), None) => (b, self.apply(Function::Div, result, a)),
            // A quotient has lost its remainder.
            _ => return None,
        };
        self.solve(unknown, result, scalar)
    }
}

fn parts(formula: &Expr) -> Option<(Function, &[Expr; 2])> {
    Some(match formula {
        Expr::Add(pair) => (Function::Add, pair),
        Expr::Sub(pair) => (Function::Sub, pair),
        Expr::Mul(pair) => (Function::Mul, pair),
        Expr::Div(pair) => (Function::Div, pair),
        _ => return None,
    })
}
