//! Executes per-lane instructions: reads the sources, computes, and writes the active lanes.
//!
//! A packed or dual instruction has two steps, and both read before either writes.

use super::arithmetic::{flush, narrow, widen};
use super::fail;
use super::lanes::Shuffle;
use super::operation::{Compute, Kind, Slot, Slots};
use super::wave::{M0, ROWS, Uniform, Wave, active};
use crate::Result;

/// Some of the bits of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    pub const WORD: Field = Field { shift: 0, bits: 32 };

    pub fn half(high: bool) -> Field {
        Field { shift: 16 * u32::from(high), bits: 16 }
    }

    #[inline]
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

#[derive(Clone, Copy)]
pub enum Origin {
    Row(usize),
    Uniform(Uniform),
}

pub struct Source {
    pub origin: Origin,
    pub kind: Kind,
    pub field: Field,
    pub sign_extend: bool,
    pub absolute: bool,
    pub negate: bool,
}

pub enum Target {
    /// A field of a vector register. The bits of `kept` survive, and any others become zero.
    Row { row: usize, field: Field, kept: u32 },
    /// Scalar registers that take one bit from each lane.
    Mask(Vec<usize>),
    /// A scalar register that takes the value of a uniform step.
    Scalar(usize),
}

pub struct Step {
    pub compute: Box<Compute>,
    pub sources: Vec<Source>,
    pub results: Vec<(Kind, Target)>,
    /// The `omod` factor.
    pub scale: Option<f32>,
    pub clamp: bool,
    /// The DPP pattern of the first source.
    pub shuffle: Option<Box<Shuffle>>,
    /// As [`Wave::relative`], for the `v_movrel` instructions.
    pub relative: u8,
    /// Whether the step runs once for the wave, whatever EXEC holds.
    pub uniform: bool,
}

pub fn execute(steps: &[Step], wave: &mut Wave, slots: &mut [Slots; 2]) -> Result<()> {
    let mut enabled = wave.exec();
    for (step, slots) in steps.iter().zip(slots.iter_mut()) {
        step.compute(wave, slots, &mut enabled)?;
    }
    for (step, slots) in steps.iter().zip(slots.iter()) {
        step.commit(wave, slots, enabled)?;
    }
    Ok(())
}

impl Step {
    /// The row that operand `position` means, where m0 may be added to it.
    #[inline]
    fn row(&self, wave: &Wave, position: usize, row: usize) -> Result<usize> {
        if (self.relative | wave.relative) >> position & 1 == 0 {
            return Ok(row);
        }
        let index = wave.scalars[M0] as usize & if wave.relative == 0 { !0 } else { 0xff };
        if row + index >= ROWS / 2 {
            fail!("index {index} leads outside the vector registers");
        }
        Ok(row + index)
    }

    #[inline]
    fn compute(&self, wave: &Wave, slots: &mut Slots, enabled: &mut u64) -> Result<()> {
        let lanes = if self.uniform { 1 } else { wave.lanes };
        for (position, (source, slot)) in self.sources.iter().zip(&mut slots.sources).enumerate() {
            let row = match source.origin {
                Origin::Row(row) => self.row(wave, position, row)?,
                Origin::Uniform(uniform) => {
                    source.broadcast(wave, wave.uniform(uniform), slot);
                    continue;
                }
            };
            for (part, words) in slot.iter_mut().enumerate().take(source.words()) {
                match &self.shuffle {
                    Some(shuffle) if position == 0 => {
                        *enabled &= shuffle.apply(wave, row + part, words);
                    }
                    _ => words[..lanes].copy_from_slice(&wave.vectors[row + part][..lanes]),
                }
            }
            source.prepare(wave, &mut slot[source.words() - 1][..lanes]);
        }
        (self.compute)(slots, lanes);
        self.finish(wave, &mut slots.results[0][0][..lanes]);
        Ok(())
    }

    /// Applies the output modifiers, and rounds.
    #[inline]
    fn finish(&self, wave: &Wave, words: &mut [u32]) {
        let kind = self.results[0].0;
        if let Some(scale) = self.scale {
            map_floats(words, |x| x * scale);
        }
        if self.clamp {
            match kind {
                Kind::U16 => map(words, |x| (x as i32).clamp(0, 0xffff) as u32),
                Kind::I16 => map(words, |x| (x as i32).clamp(-0x8000, 0x7fff) as u32),
                _ => map_floats(words, |x| if x > 0.0 { x.min(1.0) } else { 0.0 }),
            }
        }
        let saturate = wave.saturates();
        match kind {
            Kind::F16 => map(words, |x| narrow(f32::from_bits(x), saturate)),
            Kind::F32 if wave.flushes().1 => map_floats(words, flush),
            Kind::U16 | Kind::I16 => map(words, |x| x & 0xffff),
            _ => {}
        }
    }

    #[inline]
    fn commit(&self, wave: &mut Wave, slots: &Slots, enabled: u64) -> Result<()> {
        let (lanes, all_lanes) = (wave.lanes, wave.all_lanes());
        for ((kind, target), slot) in self.results.iter().zip(&slots.results) {
            match *target {
                Target::Scalar(register) => wave.scalars[register] = slot[0][0],
                Target::Mask(ref registers) => {
                    let bits = slot[0][..lanes].iter().rev();
                    let mask = bits.fold(0, |mask, &bit| mask << 1 | u64::from(bit)) & enabled;
                    registers.iter().for_each(|&register| wave.set(register, lanes == 64, mask));
                }
                Target::Row { row, field, kept } => {
                    let row = self.row(wave, 3, row)?;
                    let mask = field.mask();
                    let merge = |old: u32, new: u32| old & kept | new << field.shift & mask;
                    for (part, new) in slot.iter().enumerate().take(1 + kind.bits() as usize / 64) {
                        let old = &mut wave.vectors[row + part];
                        if enabled == all_lanes {
                            let pairs = old[..lanes].iter_mut().zip(new);
                            pairs.for_each(|(old, &new)| *old = merge(*old, new));
                        } else {
                            active(enabled).for_each(|at| old[at] = merge(old[at], new[at]));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl Source {
    #[inline]
    fn words(&self) -> usize {
        1 + self.kind.bits() as usize / 64
    }

    #[inline]
    fn broadcast(&self, wave: &Wave, value: u64, slot: &mut Slot) {
        let lanes = wave.lanes;
        match self.kind {
            Kind::Mask => {
                let bits = slot[0][..lanes].iter_mut().enumerate();
                bits.for_each(|(lane, bit)| *bit = (value >> lane) as u32 & 1);
            }
            Kind::Saturation => slot[0][..lanes].fill(wave.saturates().into()),
            _ => {
                let mut words = [value as u32, (value >> 32) as u32];
                self.prepare(wave, &mut words[self.words() - 1..self.words()]);
                for (row, word) in slot.iter_mut().zip(words).take(self.words()) {
                    row[..lanes].fill(word);
                }
            }
        }
    }

    /// Selects the field, applies the input modifiers and widens. `words` hold the sign bits.
    #[inline]
    fn prepare(&self, wave: &Wave, words: &mut [u32]) {
        if self.field != Field::WORD {
            let spare = 32 - self.field.bits;
            let above = spare - self.field.shift;
            match self.sign_extend {
                true => map(words, |x| ((x << above) as i32 >> spare) as u32),
                false => map(words, |x| x << above >> spare),
            }
        }
        if self.absolute || self.negate {
            let sign = 1 << (self.kind.bits().min(32) - 1);
            let (cleared, flipped) =
                (sign * u32::from(self.absolute), sign * u32::from(self.negate));
            map(words, |x| x & !cleared ^ flipped);
        }
        match self.kind {
            Kind::F16 => map(words, |x| widen(x).to_bits()),
            Kind::U16 if self.sign_extend => map(words, |x| x & 0xffff),
            Kind::F32 if wave.flushes().0 => map_floats(words, flush),
            _ => {}
        }
    }
}

#[inline(always)]
fn map(words: &mut [u32], function: impl Fn(u32) -> u32) {
    for word in words {
        *word = function(*word);
    }
}

#[inline(always)]
fn map_floats(words: &mut [u32], function: impl Fn(f32) -> f32) {
    map(words, |word| function(f32::from_bits(word)).to_bits());
}
