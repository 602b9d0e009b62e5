//! The sweep that the environment asks tests for. A wrong setting panics, which fails the test.

use std::ops::Range;
use tilekiln_ir::Target;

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
