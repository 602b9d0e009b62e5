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
    /// Whether a product's result stays in its subgroup's registers for the next product. If not,
    /// subgroups may share out a product's columns, and so read each weight once.
    pub chain_products: Option<bool>,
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
        let loads = [
            (None, None, None),
            (off, None, None),
            (None, None, on),
            (None, None, off),
            (None, off, off),
        ];
        let loads = &loads[..if target.rolled { 2 } else { loads.len() }];
        let with = |subgroups| {
            loads.iter().map(move |&(chain_products, prefetch, stage_weights)| Schedule {
                subgroups,
                chain_products,
                prefetch,
                stage_weights,
            })
        };
        [None].into_iter().chain(counts).flat_map(with).collect()
    }
}
