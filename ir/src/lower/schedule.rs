//! The choices of lowering that a person or a search may make in the compiler's place.

use crate::Target;
use serde::{Deserialize, Serialize};

/// How a kernel is spread over a workgroup. It never changes what a result means. The compiler
/// chooses whatever is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// Subgroups in a workgroup, a power of two.
    pub subgroups: Option<u32>,
    /// Whether loops read their tiles an iteration early, where there is room.
    pub prefetch: Option<bool>,
    /// Whether weights that several subgroups read go through shared memory, where there is room.
    pub stage_weights: Option<bool>,
}

impl Schedule {
    /// The schedules that are worth trying on `target`, the default first.
    pub fn candidates(target: &Target) -> Vec<Schedule> {
        let counts = (0..=target.most_subgroups.ilog2()).map(|bits| Some(1 << bits));
        let (on, off) = (Some(true), Some(false));
        let loads = [(None, None), (None, on), (None, off), (off, off)];
        let loads = &loads[..if target.rolled { 1 } else { loads.len() }];
        let with = |subgroups| {
            loads.iter().map(move |&(prefetch, stage_weights)| Schedule { subgroups, prefetch, stage_weights })
        };
        [None].into_iter().chain(counts).flat_map(with).collect()
    }
}
