//! Checks a device against the interpreter, and makes a failing case as small as it can.

use super::compare::difference;
use super::rewrite::{Edit, apply};
use super::{Case, MOST_TENSORS, Outputs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tilekiln_ir::tile::{Op, SCALAR};

/// How often shrinking may run the device.
const MOST_RUNS: u32 = 200;

struct Failure {
    /// What a smaller case must share to count as the same failure.
    kind: String,
    message: String,
}

/// Checks that `run` gives right tensors for the case's mode. A panic in it counts as an error.
///
/// # Errors
///
/// The first difference or the device's error, and then the text of the smallest kernel found
/// that fails in the same way.
pub fn check(case: &Case, run: impl Fn(&Case) -> Result<Outputs, String>) -> Result<(), String> {
    let Some(mut failure) = failure_of(case, &run)? else { return Ok(()) };
    let (mut case, mut runs, mut next, mut untried) = (case.clone(), 0, 0, usize::MAX);
    // The edits are tried in a circle, until a whole turn has brought nothing.
    while runs < MOST_RUNS {
        let edits = edits(&case);
        untried = untried.min(edits.len());
        if untried == 0 {
            break;
        }
        next %= edits.len();
        let smaller = apply(&case, edits[next])
            .filter(|smaller| size(smaller) < size(&case) && smaller.tensors.len() <= MOST_TENSORS);
        runs += u32::from(smaller.is_some());
        match smaller.map(|smaller| (failure_of(&smaller, &run), smaller)) {
            Some((Ok(Some(found)), smaller)) if found.kind == failure.kind => {
                (case, failure, untried) = (smaller, found, usize::MAX);
            }
            _ => (next, untried) = (next + 1, untried - 1),
        }
    }
    let scalars = case.kernel.signature.scalars.iter().zip(&case.scalars);
    let scalars: Vec<_> =
        scalars.map(|(s, &b)| format!("{} = {}", s.name, s.element.decode(b))).collect();
    Err(format!("{}\nscalars: {}\n{}", failure.message, scalars.join(", "), case.kernel))
}

/// As [`check`], but it runs the device once, and its error has no kernel.
pub fn check_once(
    case: &Case,
    run: impl Fn(&Case) -> Result<Outputs, String>,
) -> Result<(), String> {
    failure_of(case, &run)?.map_or(Ok(()), |failure| Err(failure.message))
}

fn failure_of(
    case: &Case,
    run: &impl Fn(&Case) -> Result<Outputs, String>,
) -> Result<Option<Failure>, String> {
    let expected = case.interpret().map_err(|error| format!("the interpreter failed: {error}"))?;
    let found = catch_unwind(AssertUnwindSafe(|| run(case))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!("panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    });
    Ok(match found {
        Ok(found) => difference(case, &expected, &found)
            .map(|message| Failure { kind: String::new(), message }),
        Err(message) => {
            let letters = message.chars().filter(char::is_ascii_alphabetic);
            Some(Failure { kind: letters.take(32).chain(['!']).collect(), message })
        }
    })
}

/// A measure that every accepted edit lowers. Tiles weigh more than scalars.
fn size(case: &Case) -> usize {
    let mut size = 0;
    case.kernel.body.walk(&mut |inst| {
        size += match (&inst.op, &inst.results[..]) {
            (Op::Constant(..) | Op::Workgroup(_), _) => 0,
            (Op::Load(_, access) | Op::Store(_, access, _), _) => 3 + access.mask.iter().len(),
            (_, &[result]) if case.kernel.ty(result).shape == SCALAR => 1,
            _ => 4,
        };
    });
    size
}

/// The edits to try, those that remove most first.
fn edits(case: &Case) -> Vec<Edit<'_>> {
    let (mut drops, mut observations, mut others) = (vec![], vec![], vec![]);
    case.kernel.body.walk(&mut |inst| {
        if let Op::Store(..) | Op::Atomic(..) = inst.op {
            drops.push(Edit::Drop(inst));
        }
        if let Op::Load(_, access) | Op::Store(_, access, _) = &inst.op {
            others.extend(access.mask.map(|_| Edit::Unmask(inst)));
        }
        // What an atomic operation gives may depend on the order of workgroups.
        let results = inst.results.iter().filter(|_| !matches!(inst.op, Op::Atomic(..)));
        for &result in results.filter(|&&result| case.kernel.ty(result).shape != SCALAR) {
            observations.push(Edit::Observe(result));
            others.push(Edit::Replace(result));
        }
    });
    others.reverse();
    [drops, observations, others].concat()
}
