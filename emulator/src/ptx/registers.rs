//! A warp's registers: one row of 32 values each.
//!
//! Constants, special registers and predicates are rows too. Bits above a register's width have
//! no meaning, so whoever reads one narrows it; a predicate is bit 0.

/// Threads in a warp.
pub const LANES: usize = 32;

/// One value for each lane.
pub type Row = [u64; LANES];

/// One bit for each lane.
pub type Mask = u32;

/// The number of a row.
pub type Register = u32;

/// The row that holds zero.
pub const ZERO: Register = 0;

/// A NaN in every floating-point format, and far out of bounds as an index.
pub const POISON: u64 = 0x7fff_7fff_7fff_7fff;

/// What a row holds when a workgroup starts. Only `Poison` rows may be written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Initial {
    Poison,
    Constant(u64),
    Thread { axis: usize },
    WorkgroupSize { axis: usize },
    Workgroup { axis: usize },
    GridSize { axis: usize },
    Lane,
    Warp,
}

pub struct Registers(pub Vec<Row>);

impl std::ops::Index<Register> for Registers {
    type Output = Row;

    #[inline]
    fn index(&self, register: Register) -> &Row {
        &self.0[register as usize]
    }
}

impl Registers {
    #[inline]
    pub fn set(&mut self, register: Register, lane: usize, value: u64) {
        self.0[register as usize][lane] = value;
    }

    #[inline]
    pub fn write(&mut self, register: Register, active: Mask, values: &Row) {
        let target = &mut self.0[register as usize];
        if active == Mask::MAX {
            *target = *values;
        } else {
            lanes(active).for_each(|lane| target[lane] = values[lane]);
        }
    }

    /// The lanes in which a predicate is true.
    #[inline]
    pub fn mask(&self, predicate: Register) -> Mask {
        self[predicate].iter().rev().fold(0, |mask, &value| mask << 1 | value as Mask & 1)
    }
}

/// The lanes of a mask, lowest first.
#[inline]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Computes a value for each lane. A plain loop stays quick in lightly optimised builds.
#[inline(always)]
pub fn each_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    let mut lane = 0;
    while lane < LANES {
        values[lane] = value(lane);
        lane += 1;
    }
    values
}
