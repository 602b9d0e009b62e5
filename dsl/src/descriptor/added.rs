//! Operations that a user's crate adds to its descriptors: ordinary DSL functions.

use super::call::Call;
use super::datum::{Datum, tile};
use crate::{Element, Tile};
use std::sync::Arc;

type Run = dyn Fn(&mut Call<'_, '_>) -> Option<Datum> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Added {
    pub name: &'static str,
    pub parameters: Vec<&'static str>,
    pub run: Arc<Run>,
}

impl Added {
    pub fn new<Types, const N: usize>(
        name: &'static str,
        parameters: [&'static str; N],
        function: impl Operation<Types, N>,
    ) -> Added {
        let run = move |call: &mut Call<'_, '_>| function.run(call, parameters);
        Added { name, parameters: parameters.into(), run: Arc::new(run) }
    }
}

mod sealed {
    use super::{Call, Datum};

    pub trait Parameter: Sized {
        fn from_datum(datum: &Datum) -> Option<Self>;
    }

    pub trait Operation<Types, const N: usize> {
        fn run(&self, call: &mut Call<'_, '_>, parameters: [&str; N]) -> Option<Datum>;
    }
}

/// A function that [`Kernel::with_operation`](crate::Kernel::with_operation) can give a descriptor.
///
/// It returns a [`Tile`], and has `N` parameters, from 1 to 8. Each is a `Tile`, to which a narrower
/// float is widened, or a build-time `f64`, `i32` or `bool`.
#[diagnostic::on_unimplemented(
    message = "this is not an operation of {N} parameters",
    note = "give one name for each parameter; each is a `Tile`, `f64`, `i32` or `bool`, and the result is a `Tile`"
)]
pub trait Operation<Types, const N: usize>:
    sealed::Operation<Types, N> + Send + Sync + 'static
{
}

impl<E: Element> sealed::Parameter for Tile<E> {
    fn from_datum(datum: &Datum) -> Option<Self> {
        if E::KNOWN.is_some() { datum.typed() } else { datum.computable().map(Tile::retyped) }
    }
}

impl sealed::Parameter for f64 {
    fn from_datum(datum: &Datum) -> Option<Self> {
        datum.number()
    }
}

impl sealed::Parameter for i32 {
    fn from_datum(datum: &Datum) -> Option<Self> {
        datum.whole()
    }
}

impl sealed::Parameter for bool {
    fn from_datum(datum: &Datum) -> Option<Self> {
        datum.truth()
    }
}

macro_rules! functions {
    ($($count:literal: $($type:ident $value:ident),*;)*) => {$(
        impl<Function, Out: Element, $($type: sealed::Parameter),*>
            sealed::Operation<(Out, $($type),*), $count> for Function
        where
            Function: Fn($($type),*) -> Tile<Out>,
        {
            fn run(&self, call: &mut Call<'_, '_>, names: [&str; $count]) -> Option<Datum> {
                let [$($value),*] = names;
                $(let $value = call.get($value, $type::from_datum);)*
                tile(self($($value?),*))
            }
        }

        impl<Function, Out: Element, $($type: sealed::Parameter),*>
            Operation<(Out, $($type),*), $count> for Function
        where
            Function: Fn($($type),*) -> Tile<Out> + Send + Sync + 'static,
        {
        }
    )*};
}

functions! {
    1: A a;
    2: A a, B b;
    3: A a, B b, C c;
    4: A a, B b, C c, D d;
    5: A a, B b, C c, D d, E e;
    6: A a, B b, C c, D d, E e, F f;
    7: A a, B b, C c, D d, E e, F f, G g;
    8: A a, B b, C c, D d, E e, F f, G g, H h;
}
