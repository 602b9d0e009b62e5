//! Sweeps over seeds and targets, and those that the environment asks tests for. A wrong setting
//! panics, which fails the test.

use crate::{Case, Outputs, check, check_once};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use tilekiln_ir::Target;

/// How many kinds of failure are shrunk and shown whole. Shrinking is slow.
const SHOWN: usize = 3;

/// Checks every seed on every target, on all cores.
///
/// # Panics
/// If any case fails, after printing all that did.
pub fn sweep(
    seeds: Range<u64>,
    generate: impl Fn(u64) -> Case + Sync,
    targets: &[&'static Target],
    run: impl Fn(&Case, &'static Target) -> Result<Outputs, String> + Sync,
) {
    let (left, failures) =
        (Mutex::new(seeds.clone()), Mutex::new(BTreeMap::<String, Vec<String>>::new()));
    let next = || left.lock().unwrap().next();
    let try_case = |seed: u64, case: &Case, target: &'static Target| {
        let Err(failure) = check_once(case, |case| run(case, target)) else { return };
        let first_line = failure.lines().next().unwrap_or_default();
        let kind = match first_line.contains(" differs in ") {
            true => "a wrong answer".to_owned(),
            false => first_line.chars().filter(|c| !c.is_ascii_digit()).take(90).collect(),
        };
        let mut failures = failures.lock().unwrap();
        let is_shown = failures.len() < SHOWN && !failures.contains_key(&kind);
        failures.entry(kind).or_default().push(format!("{seed} on {}", target.name));
        drop(failures);
        if is_shown && let Err(small) = check(case, |case| run(case, target)) {
            println!("seed {seed} on {} in {}: {small}", target.name, case.numerics);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let case = generate(seed);
                    targets.iter().for_each(|target| try_case(seed, &case, target));
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    for (kind, cases) in &failures {
        println!(
            "{} times: {kind}\n    seeds {}",
            cases.len(),
            cases[..cases.len().min(12)].join(", ")
        );
    }
    let count: usize = failures.values().map(Vec::len).sum();
    assert_eq!(count, 0, "of {} cases, {count} failed", seeds.count() * targets.len());
}

/// The seeds of `TILEKILN_SEEDS=a..b`, or many if only `TILEKILN_LONG` is set.
pub fn chosen_seeds() -> Option<Range<u64>> {
    let Ok(text) = std::env::var("TILEKILN_SEEDS") else {
        return std::env::var_os("TILEKILN_LONG").map(|_| 0..5000);
    };
    let ends = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    Some(ends.expect("TILEKILN_SEEDS is a range such as 0..100"))
}

/// The targets of `TILEKILN_TARGETS=name,name`, or `all`. An empty list only tells a build to
/// embed nothing, so it chooses no sweep.
pub fn chosen_targets() -> Option<Vec<&'static Target>> {
    Some(match std::env::var("TILEKILN_TARGETS").ok()?.as_str() {
        "" => return None,
        "all" => Target::all().iter().collect(),
        names => names.split(',').map(|name| Target::named(name).expect(name)).collect(),
    })
}
