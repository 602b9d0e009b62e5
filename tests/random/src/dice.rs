//! Random choices by SplitMix64 (Steele, Lea and Flood, 2014). It is written out here so that a
//! seed names the same kernel whatever the versions of our dependencies.

use std::cell::Cell;

/// It rolls through a shared reference, so that a roll can be an argument of its owner's methods.
pub(super) struct Dice(Cell<u64>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Dice(Cell::new(seed))
    }

    pub fn bits(&self) -> u32 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mix = |x: u64, shift: u32, factor| (x ^ x >> shift).wrapping_mul(factor);
        let x = mix(mix(self.0.get(), 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
        (mix(x, 31, 1) >> 32) as u32
    }

    /// A number from `least` to `greatest`, both included.
    pub fn between(&self, least: u32, greatest: u32) -> u32 {
        least + self.bits() % (greatest - least + 1)
    }

    /// A whole number of at most this magnitude.
    pub fn signed(&self, magnitude: u32) -> f64 {
        f64::from(self.between(0, 2 * magnitude)) - f64::from(magnitude)
    }

    pub fn percent(&self, chance: u32) -> bool {
        self.between(1, 100) <= chance
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        items[self.bits() as usize % items.len()]
    }

    pub fn try_pick<T: Copy>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| self.pick(&items))
    }

    /// One of the items, each as often as the number beside it says.
    pub fn weighted<T: Copy>(&self, items: &[(u32, T)]) -> T {
        let repeated = items.iter().flat_map(|&(n, item)| std::iter::repeat_n(item, n as usize));
        self.pick(&repeated.collect::<Vec<_>>())
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        (1..items.len()).for_each(|i| items.swap(i, self.between(0, i as u32) as usize));
    }
}
