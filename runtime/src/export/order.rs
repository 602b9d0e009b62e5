//! What follows from the order in which launches read and write their buffers.

use crate::{Buffer, Launch};
use std::collections::BTreeMap;

/// The workspace of a launch and its tensors that have any elements, and whether it may write each.
fn uses(launch: &Launch) -> impl Iterator<Item = (&Buffer, bool)> {
    let tensors = launch.tensors.iter().zip(&launch.kernel.signature().tensors);
    let tensors = tensors.zip(&launch.sizes.tensor_bytes).filter(|&(_, &bytes)| bytes > 0);
    let workspace = launch.workspace.iter().map(|buffer| (buffer, true));
    tensors.map(|((buffer, tensor), _)| (buffer, tensor.writable)).chain(workspace)
}

/// For each launch, whether it must wait for the earlier ones. The first waits for the host's
/// copies, and for the frame before.
pub fn barriers(launches: &[&Launch]) -> Vec<bool> {
    let mut unfinished: Vec<(&Buffer, bool)> = Vec::new();
    let waits = launches.iter().enumerate().map(|(number, launch)| {
        let conflicts = |(buffer, writes): (&Buffer, bool)| {
            unfinished.iter().any(|&(other, wrote)| (writes || wrote) && buffer.overlaps(other))
        };
        let waits = number == 0 || uses(launch).any(conflicts);
        if waits {
            unfinished.clear();
        }
        unfinished.extend(uses(launch));
        waits
    });
    waits.collect()
}

/// The buffers that a frame reads first and writes later, so that the next frame sees the result.
pub fn carried<'a>(launches: &[&'a Launch]) -> Vec<&'a Buffer> {
    let (mut read_first, mut carried) = (BTreeMap::new(), BTreeMap::new());
    for (buffer, writes) in launches.iter().flat_map(|launch| uses(launch)) {
        let address = buffer.address();
        if *read_first.entry(address).or_insert(!writes) && writes {
            carried.insert(address, buffer);
        }
    }
    carried.into_values().collect()
}
