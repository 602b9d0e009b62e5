//! Estimates the registers that a fused kernel's tiles fill in each lane.

use tilekiln_ir::placed::{Buffer, BufferId, Kernel, Life, Liveness};

/// The accumulators that a region unpacks at once, for each of its rows of slots.
const UNPACKED_REGISTERS: u32 = 16;

/// The place in a kernel at which most registers are in use.
#[derive(Clone, Debug, Default)]
pub struct Pressure {
    /// The 32-bit registers that tiles fill there.
    pub registers: u32,
    /// The buffers in registers that are live there: the largest first, and of those the longest-lived.
    pub live: Vec<BufferId>,
}

impl Pressure {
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
