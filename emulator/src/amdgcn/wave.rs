//! The state of one wave, and of the machine around it.

use super::fail;
use super::operation::Slots;
use crate::{Counts, Memory, Result};

/// One vector register. Waves of 32 lanes use the first half.
pub type Row = [u32; 64];

// Indices into the scalar registers, after s0 to s105.
pub const VCC: usize = 106;
pub const TTMP: usize = 108;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
pub const SCC: usize = 128;
pub const MODE: usize = 130;
/// Takes writes to `null` and to other registers that have no effect here.
pub const SINK: usize = 132;
const SCALARS: usize = SINK + 16;

/// The row of a0, after v0 to v255.
pub const FIRST_ACCUMULATOR: usize = 256;
pub const ROWS: usize = 512;

/// A NaN as an `f32`, as two `f16`s and as four FP8 numbers.
pub const POISON: u32 = 0x7fff_7fff;

// Windows of 4 GiB in the flat address space, all below the first allocation of a `Memory`.
pub const IMAGE_BASE: u64 = 1 << 32;
pub const ARGUMENTS_BASE: u64 = 3 << 32;
pub const PACKET_BASE: u64 = 5 << 32;
pub const SHARED_BASE: u64 = 7 << 32;
pub const SCRATCH_BASE: u64 = 9 << 32;

/// The `FP16_OVFL` bit of the mode register: narrow results saturate instead of overflowing.
pub const SATURATION_BIT: u32 = 23;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    AtBarrier,
    Ended,
}

/// A value that all lanes share.
#[derive(Clone, Copy)]
pub enum Uniform {
    Register(usize),
    Constant(u64),
}

pub struct Wave {
    pub lanes: usize,
    pub scalars: [u32; SCALARS],
    pub vectors: Box<[Row]>,
    /// Each lane's scratch memory in turn.
    pub scratch: Vec<u8>,
    /// The index of the next instruction.
    pub next: usize,
    pub state: State,
    /// Which operands `s_set_gpr_idx_on` has made relative to m0: three sources, then the result.
    pub relative: u8,
}

impl Wave {
    pub fn new(lanes: usize, scratch_bytes_per_lane: usize) -> Wave {
        Wave {
            lanes,
            scalars: [POISON; SCALARS],
            vectors: vec![[POISON; 64]; ROWS].into(),
            scratch: vec![0; lanes * scratch_bytes_per_lane],
            next: 0,
            state: State::Running,
            relative: 0,
        }
    }

    #[inline]
    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC) & self.all_lanes()
    }

    #[inline]
    pub fn pair(&self, register: usize) -> u64 {
        join(self.scalars[register], self.scalars[register + 1])
    }

    /// The 64 bits of a value. A reader of 32 bits drops the upper half.
    #[inline]
    pub fn uniform(&self, value: Uniform) -> u64 {
        match value {
            Uniform::Register(register) => self.pair(register),
            Uniform::Constant(bits) => bits,
        }
    }

    /// Writes one scalar register, or two if `wide`.
    #[inline]
    pub fn set(&mut self, register: usize, wide: bool, value: u64) {
        self.scalars[register] = value as u32;
        if wide {
            self.scalars[register + 1] = (value >> 32) as u32;
        }
    }

    /// Whether `f32` subnormals are flushed: in sources, and in results.
    #[inline]
    pub fn flushes(&self) -> (bool, bool) {
        (self.scalars[MODE] & 0x10 == 0, self.scalars[MODE] & 0x20 == 0)
    }

    #[inline]
    pub fn saturates(&self) -> bool {
        self.scalars[MODE] >> SATURATION_BIT & 1 == 1
    }

    pub fn set_mode(&mut self, mode: u32) -> Result<()> {
        if mode & 0xcf != 0xc0 {
            fail!(
                "float mode {:#04x} is not emulated: only rounding to nearest, with f16 subnormals",
                mode & 0xff
            );
        }
        self.scalars[MODE] = mode;
        Ok(())
    }
}

/// What the waves of a launch share.
pub struct Machine<'a> {
    pub memory: &'a mut Memory,
    pub image: &'a [u8],
    /// The address of each instruction.
    pub addresses: &'a [u64],
    pub arguments: Vec<u8>,
    /// The HSA kernel dispatch packet.
    pub packet: Vec<u8>,
    pub shared: Vec<u8>,
    pub counts: Counts,
    pub sums: crate::MatrixSums,
    /// Working space for the two halves of a packed or dual instruction.
    pub slots: Box<[Slots; 2]>,
}

#[inline]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The lanes whose bits are set, in ascending order.
#[inline]
pub fn active(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize & 63);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
