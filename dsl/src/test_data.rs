//! Test cases, synthetic data and tolerances that are stated apart from a kernel's signature.
//!
//! They are applied once the body has declared every argument, and replace what it stated.

use crate::context::{self, attempt};
use crate::declare::{bench_case, finite, test_case};
use crate::{Kernel, suggest};
use std::sync::Arc;
use tilekiln_ir::signature::{Signature, Synthetic, Tolerance};
use tilekiln_ir::tile::{check_tensor, check_weight};
use tilekiln_ir::{Diagnostic, Location};

/// One statement, and where the user made it.
#[derive(Clone)]
pub(crate) struct TestData {
    place: Location,
    apply: Arc<dyn Fn() + Send + Sync>,
}

impl TestData {
    pub fn apply(&self) {
        // An argument that was refused would be reported again here.
        if !context::has_failed() {
            context::at(&self.place, &*self.apply);
        }
    }
}

impl Kernel {
    /// States the sizes at which it is verified and timed, in place of `#[test_case]` and
    /// `#[bench_case]`. `scalars` names every scalar, and each case has a value for each.
    ///
    /// ```
    /// # use tilekiln_dsl::*;
    /// #[kernel]
    /// fn double(#[shape(m, n)] x: &Tensor<F32>, #[shape(m, n)] out: &mut Tensor<F32>) {
    ///     let place = (grid(tiles(m, 16)), grid(tiles(n, 16)));
    ///     out.store(place, x.load(place) * 2.0);
    /// }
    ///
    /// let kernel = double()
    ///     .with_cases(["m", "n"], &[[70, 45], [1, 16]], [4096, 4096])
    ///     .with_synthetic(&["x"], 0.5, 0.25)
    ///     .with_tolerance(&["out"], 0.0, 0.0);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn with_cases<T: Copy + Into<f64>, const N: usize>(
        self,
        scalars: [&'static str; N],
        tests: &[[T; N]],
        bench: [T; N],
    ) -> Kernel {
        let named = |case: &[T; N]| Vec::from_iter(scalars.into_iter().zip(case.map(T::into)));
        let (tests, bench) = (Vec::from_iter(tests.iter().map(named)), named(&bench));
        self.with_test_data(move || {
            context::update(|context| context.builder.signature.test_cases.clear());
            tests.iter().for_each(|case| test_case(case));
            bench_case(&bench);
        })
    }

    /// Gives these tensors or weights the seeded data of `#[synthetic(mean = .., amplitude = ..)]`.
    #[must_use]
    #[track_caller]
    pub fn with_synthetic(self, buffers: &[&'static str], mean: f64, amplitude: f64) -> Kernel {
        let set = move |data: &mut Synthetic| (data.mean, data.amplitude) = (mean, amplitude);
        self.with_each(buffers, move |signature, name| {
            let Signature { tensors, weights, .. } = signature;
            if let Some(weight) = weights.iter_mut().find(|weight| weight.name == name) {
                set(&mut weight.synthetic);
                return check_weight(weight);
            }
            let Some(number) = tensors.iter().position(|tensor| tensor.name == name) else {
                let names = tensors.iter().map(|it| &it.name);
                let names = names.chain(weights.iter().map(|it| &it.name));
                return Err(unknown("tensor or weight", name, names));
            };
            set(&mut tensors[number].synthetic);
            check_tensor(signature, &signature.tensors[number])
        })
    }

    /// Gives these outputs the limits of `#[tolerance(rms = .., max = ..)]`.
    #[must_use]
    #[track_caller]
    pub fn with_tolerance(self, outputs: &[&'static str], rms: f64, max: f64) -> Kernel {
        self.with_each(outputs, move |signature, name| {
            let tensors = &mut signature.tensors;
            let Some(number) = tensors.iter().position(|it| it.writable && it.name == name) else {
                let names = tensors.iter().filter(|it| it.writable).map(|it| &it.name);
                return Err(unknown("output", name, names));
            };
            tensors[number].tolerance = Some(Tolerance::new(finite(rms), finite(max)));
            check_tensor(signature, &signature.tensors[number])
        })
    }

    #[track_caller]
    fn with_each(
        self,
        names: &[&'static str],
        change: impl Fn(&mut Signature, &str) -> Result<(), Diagnostic> + Send + Sync + 'static,
    ) -> Kernel {
        let names = names.to_vec();
        self.with_test_data(move || {
            for name in &names {
                attempt(|builder| change(&mut builder.signature, name));
            }
        })
    }

    #[track_caller]
    fn with_test_data(mut self, apply: impl Fn() + Send + Sync + 'static) -> Kernel {
        self.test_data.push(TestData { place: context::here(), apply: Arc::new(apply) });
        self
    }
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Diagnostic {
    let found = format!("the kernel has no {kind} `{name}`");
    Diagnostic::new(found).with_help(suggest::choices(name, known))
}
