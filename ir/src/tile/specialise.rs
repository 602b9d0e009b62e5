//! Narrows a scalar's limits to one value, which the compiler then takes for a constant.

use super::{Kernel, check_case};
use crate::signature::{Scalar, Signature};
use crate::{Diagnostic, Element};

impl Scalar {
    /// The value that its limits allow, if there is just one.
    pub fn only_value(&self) -> Option<i32> {
        (self.minimum == self.maximum).then_some(self.minimum)
    }
}

impl Signature {
    /// Whether some scalar can have only one value.
    pub fn is_specialised(&self) -> bool {
        self.scalars.iter().any(|scalar| scalar.only_value().is_some())
    }
}

/// Allows these scalars no other values, and gives those to the test and benchmark cases.
pub fn specialise(kernel: &mut Kernel, values: &[(String, i32)]) -> Result<(), Diagnostic> {
    let Signature { scalars, test_cases, bench_case, .. } = &mut kernel.signature;
    for (number, (name, value)) in values.iter().enumerate() {
        if values[..number].iter().any(|it| it.0 == *name) {
            return Err(
                Diagnostic::new(format!("`{name}` is specialised twice")).with_help("keep one")
            );
        }
        let integers = scalars.iter_mut().filter(|it| it.element == Element::I32);
        let (mut named, others): (Vec<_>, Vec<_>) = integers.partition(|it| it.name == *name);
        let Some(scalar) = named.pop() else {
            let names: Vec<_> = others.iter().map(|it| it.name.as_str()).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(Diagnostic::new(format!(
                "there is no i32 scalar `{name}` to specialise for"
            ))
            .with_help(format!("the kernel has: {known}")));
        };
        scalar.check(*value as u32)?;
        (scalar.minimum, scalar.maximum) = (*value, *value);
        for case in test_cases.iter_mut().chain(bench_case.as_mut()) {
            case.insert(name.clone(), f64::from(*value));
        }
    }
    test_cases.dedup();
    // A case's other scalars may not suit these values, though a launch's do.
    let before = kernel.signature.clone();
    let Signature { test_cases, bench_case, .. } = &mut kernel.signature;
    bench_case.take_if(|case| check_case(&before, case).is_err());
    test_cases.retain(|case| check_case(&before, case).is_ok());
    match (before.test_cases.first(), test_cases.is_empty()) {
        (Some(case), true) => check_case(&before, case).map_err(|error| Diagnostic {
            message: format!("with the other scalars of its test case, {}", error.message),
            ..error
        }),
        _ => Ok(()),
    }
}
