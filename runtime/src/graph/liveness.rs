//! Assigns buffers to allocations. Two share one only if no launch falls in both their lives.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The end of an output's life. Such a buffer fills its allocation, so a host may put its own in that place.
pub(crate) const AFTER_THE_RUN: usize = usize::MAX;

/// A buffer to be given memory.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub bytes: usize,
    /// The first and the last launch that use it, or `None` if it needs an allocation to itself.
    pub life: Option<[usize; 2]>,
}

pub(crate) struct Assignment {
    /// The size of each allocation.
    pub allocation_bytes: Vec<usize>,
    /// The allocation of each request.
    pub allocations: Vec<usize>,
}

/// The largest buffers come first, and each takes the smallest allocation that is free for its life.
pub(crate) fn assign(requests: &[Request]) -> Assignment {
    let mut order: Vec<usize> = (0..requests.len()).collect();
    order.sort_by_key(|&request| Reverse(requests[request].bytes));
    let (mut allocation_bytes, mut allocations) = (Vec::new(), vec![0; requests.len()]);
    // For each allocation that may be shared, the last launch of each life in it by the first.
    let mut shared: Vec<(usize, BTreeMap<usize, usize>)> = Vec::new();
    for request in order {
        let (Request { bytes, life }, mut allocation) = (requests[request], allocation_bytes.len());
        if let Some([first, last]) = life {
            let is_free = |lives: &BTreeMap<usize, usize>| {
                lives.range(..=last).next_back().is_none_or(|(_, &end)| end < first)
            };
            let fits = |other: usize| last != AFTER_THE_RUN || allocation_bytes[other] == bytes;
            match shared.iter_mut().rfind(|(other, lives)| fits(*other) && is_free(lives)) {
                Some((free, lives)) => {
                    lives.insert(first, last);
                    allocation = *free;
                }
                None => shared.push((allocation, [(first, last)].into())),
            }
        }
        if allocation == allocation_bytes.len() {
            allocation_bytes.push(bytes);
        }
        allocations[request] = allocation;
    }
    Assignment { allocation_bytes, allocations }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_alternates_between_two_allocations() {
        let link = |at: usize| Request { bytes: 100 + at % 3, life: Some([at, at + 1]) };
        let requests: Vec<_> = (0..6).map(|at| Request { bytes: 100, ..link(at) }).collect();
        assert_eq!(assign(&requests).allocations, [0, 1, 0, 1, 0, 1]);
        let long: Vec<_> = (0..100_000).map(link).collect();
        assert!(assign(&long).allocation_bytes.len() <= 3);
    }

    #[test]
    fn buffers_that_share_never_live_at_once_and_always_fit() {
        let mut state = 1usize;
        let mut below = |limit: usize| {
            state = (state * 1_103 + 12_345) % 65_521;
            state % limit
        };
        let requests = Vec::from_iter((0..300).map(|_| {
            let first = below(100);
            Request { bytes: below(50), life: (below(10) > 0).then(|| [first, first + below(9)]) }
        }));
        let Assignment { allocation_bytes, allocations } = assign(&requests);
        assert!(allocation_bytes.len() < 100);
        for (a, request) in requests.iter().enumerate() {
            assert!(request.bytes <= allocation_bytes[allocations[a]]);
            for b in (0..a).filter(|&b| allocations[a] == allocations[b]) {
                let (own, other) = (request.life.unwrap(), requests[b].life.unwrap());
                assert!(own[1] < other[0] || other[1] < own[0], "{own:?} and {other:?}");
            }
        }
    }
}
