//! A kernel as a value: a name, and a way to build its tile IR.

use crate::declare::{check_name, default_case};
use crate::{Element, context};
use std::fmt;
use std::sync::Arc;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::tile::{self, Op};
use tilekiln_ir::{Diagnostic, Location};

/// A kernel, ready to be compiled. A `#[kernel]` function returns one, and a descriptor makes one.
///
/// Making one is cheap and cannot fail: its errors are reported when it is compiled.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    location: Location,
    body: Arc<dyn Fn() + Send + Sync>,
}

impl Kernel {
    /// Its name, which is also its entry point.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same kernel under another name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Kernel {
        Kernel { name: name.into(), ..self }
    }

    /// Its tile IR, or what is wrong with it.
    #[doc(hidden)]
    pub fn build(&self) -> Result<tile::Kernel, Vec<Diagnostic>> {
        check_name(&self.name).map_err(|error| vec![error.at(&self.location)])?;
        let mut signature = Signature::default();
        signature.name = self.name.clone();
        let mut kernel = context::build(signature, &self.location, || (self.body)())?;
        check_outputs(&kernel)?;
        if kernel.signature.test_cases.is_empty() {
            kernel.signature.test_cases = vec![default_case(&kernel.signature)];
        }
        Ok(kernel)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name).finish_non_exhaustive()
    }
}

fn check_outputs(kernel: &tile::Kernel) -> Result<(), Vec<Diagnostic>> {
    let tensors = &kernel.signature.tensors;
    let mut unwritten: Vec<bool> = tensors.iter().map(|tensor| tensor.writable).collect();
    kernel.body.walk(&mut |inst| {
        if let Op::Store(tensor, ..) | Op::Atomic(_, tensor, ..) = inst.op {
            unwritten[tensor as usize] = false;
        }
    });
    let errors = tensors.iter().zip(unwritten).filter(|pair| pair.1).map(|(tensor, _)| {
        Diagnostic::new(format!("the output `{}` is never written", tensor.name))
            .with_help("store a tile in it, or make it an input")
            .at(&kernel.location)
    });
    let errors: Vec<_> = errors.collect();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The kernel of a `#[kernel]` function. Its name is `parts`, joined by `_`.
#[track_caller]
pub fn rust_kernel(
    parts: &[&dyn fmt::Display],
    summary: &'static str,
    body: impl Fn() + Send + Sync + 'static,
) -> Kernel {
    let spelt = |part: &&dyn fmt::Display| part.to_string().replace('-', "m").replace('.', "p");
    let body = Arc::new(move || {
        context::peek(|context| Some(context.builder.signature.summary = summary.to_owned()));
        body();
    });
    let name = parts.iter().map(spelt).collect::<Vec<_>>().join("_");
    Kernel { name, location: context::here(), body }
}

/// How a type parameter is spelt in a kernel's name.
pub fn element_name<E: Element>() -> &'static str {
    E::KNOWN.map_or("any", |element| element.name())
}
