//! Signals between queues, and a probe. Each is one workgroup.

use tilekiln_dsl::*;

/// A loop has no early exit, so polls go in rounds, and a round after the last poll is empty.
const ROUND: i32 = 1024;

/// Polls `flag` until it is at least `target`, or `max_spins` times
///
/// `outcome` gets 1 if the flag was seen to reach the target, and then the number of polls.
#[kernel]
pub fn k_flag_wait(
    target: Tile<U32>,
    // A long spin would set off a GPU's watchdog.
    #[limits(0..=ROUND * ROUND)] max_spins: Tile<I32>,
    #[shape(1)] flag: &mut Tensor<U32>,
    #[shape(2)] outcome: &mut Tensor<I32>,
) {
    let (mut reached, mut polls) = (scalar::<I32>(0), scalar::<I32>(0));
    for _ in tiles(max_spins, ROUND) {
        for _ in range(select(reached.eq(0), (max_spins - polls).min(ROUND), 0)) {
            let waits = reached.eq(0);
            let poll = || select(flag.atomic_add(0, 0u32).ge(target), 1, 0);
            reached = branch(waits, poll, || scalar::<I32>(1));
            polls += select::<I32>(waits, 1, 0);
        }
    }
    outcome.store(0, reached);
    outcome.store(1, polls);
}

/// Stores `value` in `flag`, atomically and with release order
#[kernel]
pub fn k_flag_set(value: Tile<U32>, #[shape(1)] flag: &mut Tensor<U32>) {
    flag.atomic_exchange(0, value);
}

/// Stores the 16-bit value 0x2211 at byte 1 of `bytes`, and reads all four back into `seen`
#[kernel]
pub fn k_align_probe(#[shape(4)] bytes: &mut Tensor<U8>, #[shape(4)] seen: &mut Tensor<U8>) {
    bytes.store(1..3, (0x2211 >> (8 * column_numbers(2))).to::<U8>());
    seen.store(.., bytes.load(..));
}
