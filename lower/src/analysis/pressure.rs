//! Estimates the registers that a fused kernel's tiles fill in each lane.

use tilekiln_ir::placed::{Buffer, BufferId, Kernel, Life, Liveness, Storage};

/// The accumulators that a region unpacks at once, for each of its rows of slots.
const UNPACKED_REGISTERS: u32 = 16;

/// What addresses, operands and loads under way take.
const TEMPORARIES: u32 = 56;
/// With fewer, a kernel with GEMMs is apt to spill.
const LEAST_REGISTERS: u32 = 80;
const MOST_REGISTERS: u32 = 255;
/// A compiler that is held to this many can do without a few, and a unit then holds more subgroups.
const HALF_REGISTERS: u32 = 128;
const LEEWAY: u32 = 8;

/// The place in a kernel at which most registers are in use.
#[derive(Clone, Debug, Default)]
pub struct Pressure {
    /// The 32-bit registers that tiles fill there.
    pub registers: u32,
    /// The buffers in registers that are live there: the largest first, and of those the longest-lived.
    pub live: Vec<BufferId>,
}

impl Pressure {
    /// About how many registers the driver's compiler needs in all.
    pub fn with_temporaries(&self, kernel: &Kernel) -> u32 {
        if kernel.notes.iter().all(|notes| notes.mma.is_none()) {
            return (self.registers + TEMPORARIES / 2).min(MOST_REGISTERS);
        }
        let has_weights = !kernel.tile.signature.weights.is_empty();
        if kernel.target.shared_row_loads && !has_weights && !kernel.policy.narrow {
            // Each operand comes by one instruction, and is used at once. Large accumulators have more.
            let operands = self.registers.saturating_sub(LEAST_REGISTERS).max(TEMPORARIES / 2);
            return (self.registers + operands).clamp(LEAST_REGISTERS, MOST_REGISTERS);
        }
        // Prefetched weights take the place of others, which are among the temporaries.
        let live = self.live.iter().map(|&it| kernel.buffer(it));
        let prefetched: u32 = live
            .filter(|it| matches!(it.storage, Storage::OperandsB(..)))
            .map(Buffer::registers)
            .sum();
        let tiles = self.registers.saturating_sub(prefetched / 3);
        // Larger tiles come with larger blocks of operands.
        let all = tiles + (tiles / 2 + LEEWAY).clamp(TEMPORARIES, TEMPORARIES + LEEWAY);
        let is_just_over = (HALF_REGISTERS..=HALF_REGISTERS + LEEWAY).contains(&all);
        if is_just_over { HALF_REGISTERS } else { all.clamp(LEAST_REGISTERS, MOST_REGISTERS) }
    }

    /// Of a fused kernel.
    pub fn of(kernel: &Kernel) -> Pressure {
        let Liveness { regions, lives } = Liveness::new(kernel);
        let sizes: Vec<u32> = kernel.buffers.iter().map(Buffer::registers).collect();
        let (mut born, mut dying) = (vec![0; regions.len()], vec![0; regions.len()]);
        for ([first, last], size) in
            lives.iter().zip(&sizes).filter_map(|(life, size)| Some(((*life)?, size)))
        {
            born[first] += size;
            dying[last] += size;
        }
        let (mut held, mut registers, mut peak) = (0, 0, 0);
        for (at, region) in regions.iter().enumerate() {
            held += born[at];
            // Element by element, what a region makes takes the place of what it uses up.
            let reused = if region.multiplies() { 0 } else { born[at].min(dying[at]) };
            let rows = if region.unpacked.is_empty() {
                0
            } else {
                region.layout.slots(region.shape)[0].min(4)
            };
            let here = held - reused + UNPACKED_REGISTERS * rows;
            if here >= registers {
                (registers, peak) = (here, at);
            }
            held -= dying[at];
        }
        let is_live = |life: &Life| (life[0]..=life[1]).contains(&peak);
        let mut live: Vec<_> = (0..)
            .zip(&lives)
            .filter_map(|(number, life)| Some((number, life.filter(is_live)?)))
            .collect();
        live.retain(|&(number, _)| sizes[number as usize] > 0);
        live.sort_by_key(|&(number, life)| {
            std::cmp::Reverse((sizes[number as usize], life[1] - life[0]))
        });
        Pressure { registers, live: live.into_iter().map(|(number, _)| BufferId(number)).collect() }
    }
}
