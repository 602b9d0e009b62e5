//! Build-time constants with several candidate values. A kernel is built once for each combination.

use crate::context::{peek, refuse};
use tilekiln_ir::signature::Signature;
use tilekiln_ir::{Diagnostic, tile};

/// Each takes the compiler as long as a kernel without any.
const MOST_BUILDS: usize = 32;

/// A tunable constant that a build has met.
#[derive(Clone, Debug)]
pub(crate) struct Tunable {
    name: String,
    candidates: Vec<i32>,
    pick: usize,
}

/// A build-time number, such as a tile's extent, that may be any of `candidates`.
///
/// The compiler builds the kernel with each, and for every target takes the one that it estimates to
/// be the quickest on the `bench_case`. `tilekiln tune` can measure them instead. The first candidate is
/// the one that `cpu` and `exact` use. It may change the grid, and nothing else that a host sees.
///
/// ```
/// # use tilekiln_dsl::*;
/// #[kernel]
/// #[bench_case(n = 1 << 20)]
/// fn double(#[shape(n)] x: &mut Tensor<F32>) {
///     let part = grid(tiles(n, tunable("block", &[1024, 256, 4096])));
///     x.store(part, x.load(part) * 2.0);
/// }
/// ```
#[track_caller]
pub fn tunable(name: &str, candidates: &[i32]) -> i32 {
    let Some(&first) = candidates.first() else {
        return refuse(format!("`{name}` has no candidates"), "list at least one").unwrap_or(1);
    };
    if let Err(error) = tile::check_identifier(name) {
        return crate::context::report(error).unwrap_or(first);
    }
    let met = peek(|context| {
        if context.tunables.iter().all(|met| met.name != name) {
            context.tunables.push(Tunable {
                name: name.into(),
                candidates: candidates.into(),
                pick: 0,
            });
        }
        context.tunables.iter().find(|met| met.name == name).cloned()
    });
    match met {
        Some(met) if met.candidates == candidates => candidates[met.pick],
        Some(met) => refuse(
            format!("`{name}` has the candidates {:?} elsewhere", met.candidates),
            "give it one list, or use another name",
        )
        .unwrap_or(first),
        None => first,
    }
}

type Built = Result<tile::Kernel, Vec<Diagnostic>>;

/// The first build, with the others in it. `build` starts from some picks, and adds those that it meets.
pub(crate) fn every_build(mut build: impl FnMut(&mut Vec<Tunable>) -> Built) -> Built {
    let mut tunables = Vec::new();
    let mut first = build(&mut tunables)?;
    first.tuning.constants = tunables.iter().map(Tunable::setting).collect();
    let refusal = |found: String, help: &str| {
        Err(vec![Diagnostic::new(found).with_help(help).at(&first.location)])
    };
    let mut alternatives = Vec::new();
    // What comes after a constant may depend on it, so those are met anew.
    while let Some(last) = tunables.iter().rposition(|it| it.pick + 1 < it.candidates.len()) {
        if alternatives.len() + 1 == MOST_BUILDS {
            return refusal(
                format!("the tunable constants have more than {MOST_BUILDS} combinations"),
                "list fewer candidates, or let one constant choose from a table",
            );
        }
        tunables.truncate(last + 1);
        tunables[last].pick += 1;
        let built = build(&mut tunables);
        let settings = tunables.iter().map(Tunable::setting);
        let listed =
            Vec::from_iter(settings.clone().map(|(name, value)| format!("{name} = {value}")))
                .join(", ");
        let mut other = built.map_err(|mut errors| {
            errors.iter_mut().for_each(|error| error.message += &format!(" (with {listed})"));
            errors
        })?;
        let mut seen: Signature = other.signature.clone();
        seen.grid.clone_from(&first.signature.grid);
        if !seen.is_same(&first.signature) {
            return refusal(
                format!("with {listed}, the kernel has other arguments"),
                "a tunable constant may change the grid, but not a shape or a limit",
            );
        }
        other.tuning.constants = settings.collect();
        other.tuning.has_own_grid = other.signature.grid != first.signature.grid;
        alternatives.push(other);
    }
    first.tuning.alternatives = alternatives;
    Ok(first)
}

impl Tunable {
    fn setting(&self) -> (String, i32) {
        (self.name.clone(), self.candidates[self.pick])
    }
}
