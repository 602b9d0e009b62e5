//! Checks that a kernel is well formed. It assumes nothing, and never panics.
//!
//! After it, a pass may index side tables by any value, tensor, weight or scalar that it meets.

mod signature;

use super::{Block, Inst, Kernel, Op, Type, Value, result_type};
use crate::Diagnostic;
use crate::signature::Signature;

pub use signature::{check_case, check_identifier, check_scalar, check_tensor, check_weight};

type Result = std::result::Result<(), Diagnostic>;

/// The most loops and branches that may lie inside one another. Passes recurse through them.
pub(crate) const DEEPEST_NESTING: usize = 64;

/// The most operators that may lie inside one another in a formula.
pub(super) const DEEPEST_FORMULA: usize = 256;

/// Checks the signature, and that each value is defined once, used in scope and rightly typed.
pub fn verify(kernel: &Kernel) -> Result {
    signature::check_names(&kernel.signature).map_err(|error| error.at(&kernel.location))?;
    verify_program(kernel)?;
    signature::check_cases(&kernel.signature).map_err(|error| error.at(&kernel.location))
}

/// The part of [`verify`] for a signature that comes without a program, as in a manifest.
pub fn check_signature(checked: &Signature) -> Result {
    signature::check_names(checked)?;
    signature::check_arguments(checked)?;
    signature::check_cases(checked)
}

/// The part of [`verify`] that running a kernel relies on: all but names and test cases.
pub fn verify_program(kernel: &Kernel) -> Result {
    let check = || {
        signature::check_arguments(&kernel.signature)?;
        if !kernel.body.params.is_empty() || !kernel.body.yields.is_empty() {
            return refuse("a kernel's body takes no parameters and yields nothing");
        }
        Scopes { kernel, states: vec![State::Undefined; kernel.values.len()] }
            .block(&kernel.body, 0)
    };
    check().map_err(|error| error.at(&kernel.location))
}

fn refuse(message: impl Into<String>) -> Result {
    Err(Diagnostic::new(message))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    Closed,
}

struct Scopes<'a> {
    kernel: &'a Kernel,
    states: Vec<State>,
}

impl Scopes<'_> {
    fn misuse(&self, value: Value, fault: &str) -> Result {
        let number = value.0;
        refuse(match self.kernel.values.get(value.index()).map(|info| &info.name) {
            Some(Some(name)) => format!("`{name}` (value {number}) {fault}"),
            Some(None) => format!("value {number} {fault}"),
            None => format!("there is no value {number}; the kernel has {}", self.states.len()),
        })
    }

    fn define(&mut self, value: Value) -> Result {
        match self.states.get_mut(value.index()) {
            Some(state @ State::Undefined) => {
                *state = State::Visible;
                Ok(())
            }
            _ => self.misuse(value, "is defined twice"),
        }
    }

    fn read(&self, value: Value) -> Result {
        match self.states.get(value.index()) {
            Some(State::Visible) => Ok(()),
            Some(State::Closed) => self.misuse(value, "is used outside the block that defines it"),
            Some(State::Undefined) | None => self.misuse(value, "is used before it is defined"),
        }
    }

    fn block(&mut self, block: &Block, depth: usize) -> Result {
        if depth > DEEPEST_NESTING {
            return refuse(format!("loops and branches are more than {DEEPEST_NESTING} deep"));
        }
        block.params.iter().try_for_each(|&param| self.define(param))?;
        for inst in &block.insts {
            if matches!(inst.op, Op::Break(_)) && block.params.is_empty() {
                return Err(
                    Diagnostic::new("`break` stands only in a loop's own body").at(&inst.location)
                );
            }
            self.inst(inst, depth).map_err(|error| error.at(&inst.location))?;
        }
        block.yields.iter().try_for_each(|&value| self.read(value))?;
        for value in block.params.iter().chain(block.insts.iter().flat_map(|inst| &inst.results)) {
            self.states[value.index()] = State::Closed;
        }
        Ok(())
    }

    fn inst(&mut self, Inst { results, op, .. }: &Inst, depth: usize) -> Result {
        op.operands().into_iter().try_for_each(|operand| self.read(operand))?;
        op.blocks().into_iter().try_for_each(|block| self.block(block, depth + 1))?;
        results.iter().try_for_each(|&result| self.define(result))?;
        let declared: Vec<Type> = results.iter().map(|&result| self.kernel.ty(result)).collect();
        check_results(&declared, &result_type(op, &self.kernel.signature, &self.kernel.values)?)
    }
}

/// Checks that an operation's results are declared with the types that it gives.
pub(crate) fn check_results(declared: &[Type], given: &[Type]) -> Result {
    if declared == given {
        return Ok(());
    }
    let [declared, given] = [declared, given]
        .map(|types| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", "));
    refuse(format!("the operation gives ({given}), but its results are declared as ({declared})"))
}
