//! Loads, stores and atomics. Every address becomes a flat one, whose window says where it leads.
//!
//! An access outside its memory is an error, even where hardware would ignore it. The exception is
//! the range check of a buffer descriptor, which compilers use to mask lanes.

use super::access_table::{Atomic, Transfer, atomic, transfer};
use super::decode::{Context, Decoded, instruction};
use super::fail;
use super::syntax::{Line, Operand, Place};
use super::wave::{
    ARGUMENTS_BASE, IMAGE_BASE, Machine, PACKET_BASE, SCRATCH_BASE, SHARED_BASE, Uniform, Wave,
    active, join,
};
use crate::{Class, Error, Result};

const WINDOW: u64 = !0 << 32;

const CACHE_POLICIES: [&str; 8] = ["glc", "slc", "dlc", "sc0", "sc1", "nt", "th", "scope"];

/// How a lane's address is formed.
struct Addressing {
    /// The window of a 32-bit address.
    window: Option<u64>,
    lanes: Option<usize>,
    /// Whether each lane gives 64 bits.
    wide: bool,
    uniform: Uniform,
    offset: i64,
    /// The first register of a buffer descriptor.
    buffer: Option<usize>,
}

impl Addressing {
    fn new(space: &str, operands: &[Operand], offset: i64) -> Result<Addressing> {
        let (lanes, buffer, uniform) = match (space, operands) {
            ("ds" | "flat", &[lanes]) => (lanes, None, Operand::default()),
            ("global" | "scratch", &[lanes, uniform]) => (lanes, None, uniform),
            ("buffer", &[lanes, buffer, uniform]) => (lanes, Some(buffer.register()?), uniform),
            _ => fail!("the address has an unknown form"),
        };
        let window = match space {
            "ds" => Some(SHARED_BASE),
            "scratch" => Some(SCRATCH_BASE),
            _ => None,
        };
        let (wide, uniform) = (lanes.count == 2, uniform.uniform(false)?);
        let lanes = if let Place::Vector(row) = lanes.place { Some(row) } else { None };
        Ok(Addressing { window, lanes, wide, uniform, offset, buffer })
    }

    /// Fills in each lane's address, and returns the active lanes whose `size` bytes are in range.
    #[inline]
    fn resolve(&self, wave: &Wave, size: usize, addresses: &mut [u64; 64]) -> Result<u64> {
        let row = |part: usize| self.lanes.map_or(&[0; 64], |row| &wave.vectors[row + part]);
        let (low, high) = (row(0), if self.wide { row(1) } else { &[0; 64] });
        let (mut uniform, mut window) = (wave.uniform(self.uniform), self.window);
        let mut in_range = wave.exec();
        if let Some(buffer) = self.buffer {
            let (base, step) = (wave.pair(buffer) & (!0 >> 16), u64::from(uniform as u32));
            if base & WINDOW == SCRATCH_BASE {
                // The scalar offset of a swizzled buffer counts the bytes of a whole wave.
                (uniform, window) = (step / wave.lanes as u64, Some(SCRATCH_BASE));
            } else {
                uniform = base + step;
                in_range = self.check_range(wave, buffer, low, size)?;
            }
        }
        let base = uniform.wrapping_add_signed(self.offset);
        let (start, mask) = window.map_or((0, !0), |start| (start, !WINDOW));
        for lane in 0..wave.lanes.min(64) {
            addresses[lane] = start | base.wrapping_add(join(low[lane], high[lane])) & mask;
        }
        Ok(in_range)
    }

    fn check_range(&self, wave: &Wave, buffer: usize, offsets: &[u32], size: usize) -> Result<u64> {
        let (limit, mut in_range) = (i64::from(wave.scalars[buffer + 2]), 0);
        for lane in active(wave.exec()) {
            let start = i64::from(offsets[lane]) + self.offset;
            if start < limit && start + size as i64 > limit {
                fail!("lane {lane} is partly outside its buffer of {limit} bytes");
            }
            in_range |= u64::from(start < limit) << lane;
        }
        Ok(in_range)
    }
}

#[cold]
fn outside(what: &str, address: u64, size: usize, limit: usize) -> Error {
    let offset = address as u32;
    Error(format!("{size} bytes at offset {offset:#x} are outside the {limit} bytes of {what}"))
}

#[cold]
fn in_lane(lane: usize, cause: Error) -> Error {
    Error(format!("lane {lane}: {cause}"))
}

/// The part of a wave's scratch memory that belongs to one lane.
struct Private<'a> {
    scratch: &'a mut [u8],
    lanes: usize,
    lane: usize,
}

impl Machine<'_> {
    #[inline(always)]
    fn read<'a>(&'a mut self, private: Private<'a>, address: u64, size: usize) -> Result<&'a [u8]> {
        let (what, bytes): (_, &[u8]) = match address & WINDOW {
            SHARED_BASE | SCRATCH_BASE => return Ok(self.write(private, address, size)?),
            IMAGE_BASE => ("the code object", self.image),
            ARGUMENTS_BASE => ("the arguments", &self.arguments),
            PACKET_BASE => ("the dispatch packet", &self.packet),
            _ => {
                self.counts.global_read_bytes += size as u64;
                return self.memory.bytes(address, size);
            }
        };
        let start = address as u32 as usize;
        bytes.get(start..start + size).ok_or_else(|| outside(what, address, size, bytes.len()))
    }

    #[inline(always)]
    fn write<'a>(
        &'a mut self,
        Private { scratch, lanes, lane }: Private<'a>,
        address: u64,
        size: usize,
    ) -> Result<&'a mut [u8]> {
        let (what, bytes) = match address & WINDOW {
            SHARED_BASE => ("shared memory", &mut self.shared[..]),
            SCRATCH_BASE => {
                let share = scratch.len() / lanes;
                ("scratch memory", &mut scratch[lane * share..][..share])
            }
            _ => {
                self.counts.global_written_bytes += size as u64;
                return self.memory.bytes_mut(address, size);
            }
        };
        let (start, limit) = (address as u32 as usize, bytes.len());
        bytes.get_mut(start..start + size).ok_or_else(|| outside(what, address, size, limit))
    }
}

/// One address and the registers that go with it. LDS instructions may have two.
type Part = (Addressing, usize);

fn load(parts: &[Part], form: Transfer, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<()> {
    // The first part's result may overwrite the address of the second.
    let (mut addresses, mut in_range) = ([[0; 64]; 2], 0);
    for ((addressing, _), addresses) in parts.iter().zip(&mut addresses) {
        in_range = addressing.resolve(wave, form.bytes, addresses)?;
    }
    for (&(_, first), addresses) in parts.iter().zip(&addresses) {
        for lane in active(wave.exec()) {
            let private = Private { scratch: &mut wave.scratch, lanes: wave.lanes, lane };
            let bytes = match in_range >> lane & 1 {
                0 => &[0; 16][..form.bytes],
                _ => machine
                    .read(private, addresses[lane], form.bytes)
                    .map_err(|e| in_lane(lane, e))?,
            };
            let rows = &mut wave.vectors[first..];
            if form.bytes < 4 {
                rows[0][lane] = form.merge(rows[0][lane], bytes);
            }
            for (row, word) in rows.iter_mut().zip(bytes.as_chunks().0) {
                row[lane] = u32::from_le_bytes(*word);
            }
        }
    }
    Ok(())
}

fn store(parts: &[Part], form: Transfer, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<()> {
    let mut addresses = [0; 64];
    for (addressing, first) in parts {
        for lane in active(addressing.resolve(wave, form.bytes, &mut addresses)?) {
            let private = Private { scratch: &mut wave.scratch, lanes: wave.lanes, lane };
            let bytes = machine.write(private, addresses[lane], form.bytes);
            let (words, rest) = bytes.map_err(|cause| in_lane(lane, cause))?.as_chunks_mut();
            let rows = &wave.vectors[*first..];
            for (word, row) in words.iter_mut().zip(rows) {
                *word = row[lane].to_le_bytes();
            }
            for (byte, value) in
                rest.iter_mut().zip((rows[0][lane] >> form.field.shift).to_le_bytes())
            {
                *byte = value;
            }
        }
    }
    Ok(())
}

struct Update {
    atomic: Atomic,
    addressing: Addressing,
    data: usize,
    /// The same as `data` unless the instruction compares.
    comparand: usize,
    result: Option<usize>,
}

impl Update {
    fn execute(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<()> {
        let (mut addresses, words) = ([0; 64], self.atomic.words);
        for lane in active(self.addressing.resolve(wave, 4 * words, &mut addresses)?) {
            let [data, comparand] = [self.data, self.comparand].map(|first| {
                let rows = wave.vectors[first..][..words].iter().rev();
                rows.fold(0, |value, row| value << 32 | u64::from(row[lane]))
            });
            let address = addresses[lane];
            if !address.is_multiple_of(4 * words as u64) {
                fail!("lane {lane}: the atomic's address {address:#x} is not aligned");
            }
            machine.memory.admit_atomic(address);
            let written_before = machine.counts.global_written_bytes;
            let private = Private { scratch: &mut wave.scratch, lanes: wave.lanes, lane };
            let bytes = machine.write(private, address, 4 * words).map_err(|e| in_lane(lane, e))?;
            let old = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            let new = (self.atomic.combine)(old, data, comparand);
            bytes.copy_from_slice(&new.to_le_bytes()[..4 * words]);
            machine.counts.global_read_bytes +=
                machine.counts.global_written_bytes - written_before;
            for (word, row) in self.result.iter().flat_map(|&row| row..row + words).enumerate() {
                wave.vectors[row][lane] = (old >> (32 * word)) as u32;
            }
        }
        Ok(())
    }
}

pub fn decode(line: &mut Line<'_>, _: &Context<'_>) -> Decoded {
    let Some((space, name)) = line.name.split_once('_') else { return Ok(None) };
    let class = match space {
        "s" => return load_scalars(line, name),
        "ds" => Class::Shared,
        "global" | "flat" | "scratch" | "buffer" => Class::Global,
        _ => return Ok(None),
    };
    if let Some(form) = transfer(name) {
        let parts = transfer_parts(line, space, form)?;
        let run = if form.stores { store } else { load };
        return instruction(class, move |wave, machine| run(&parts, form, wave, machine));
    }
    let Some(atomic) = atomic(name) else { return Ok(None) };
    let update = update(line, space, atomic)?;
    instruction(class, move |wave, machine| update.execute(wave, machine))
}

/// The operands, once the modifiers that change nothing here have been taken.
fn take_operands(line: &mut Line<'_>) -> Result<Vec<Operand>> {
    line.modifiers.retain(|(name, _)| !CACHE_POLICIES.contains(name) && *name != "offen");
    if line.operands.len() < 2 {
        fail!("an operand is missing");
    }
    (0..line.operands.len()).map(|index| line.operand(index)).collect()
}

fn transfer_parts(line: &mut Line<'_>, space: &str, form: Transfer) -> Result<Vec<Part>> {
    let mut operands = take_operands(line)?;
    let data = operands.remove(usize::from(form.stores && space != "buffer"));
    let words = form.bytes.div_ceil(4);
    let Some(stride) = form.pair_stride_bytes else {
        let offset = line.number("offset")?.unwrap_or(0);
        return Ok(vec![(Addressing::new(space, &operands, offset)?, data.rows(words)?)]);
    };
    let rows = match operands.split_off(1)[..] {
        [second] => [data.rows(words)?, second.rows(words)?],
        _ => data.rows(2 * words).map(|first| [first, first + words])?,
    };
    let part = |(name, row)| {
        let offset = line.number(name)?.unwrap_or(0) * stride;
        Ok((Addressing::new(space, &operands, offset)?, row))
    };
    ["offset0", "offset1"].into_iter().zip(rows).map(part).collect()
}

fn update(line: &mut Line<'_>, space: &str, atomic: Atomic) -> Result<Update> {
    let returns = line.name.contains("_rtn")
        || line.modifiers.iter().any(|&(name, value)| {
            matches!(name, "glc" | "sc0") || name == "th" && value.contains("RETURN")
        });
    let (mut operands, words) = (take_operands(line)?, atomic.words);
    let result = (returns && space != "buffer").then(|| operands.remove(0));
    let position = usize::from(space != "buffer");
    if operands.len() <= position + usize::from(atomic.compares && space == "ds") {
        fail!("an operand is missing");
    }
    let first = operands.remove(position);
    let (data, comparand) = match (atomic.compares, space) {
        (false, _) => (first.rows(words)?, first.rows(words)?),
        // Before RDNA3 the comparand comes first.
        (true, "ds") if line.name.starts_with("ds_cmpst_") => {
            (operands.remove(1).rows(words)?, first.rows(words)?)
        }
        (true, "ds") => (first.rows(words)?, operands.remove(1).rows(words)?),
        (true, _) => first.rows(2 * words).map(|row| (row, row + words))?,
    };
    let result = result.map(|result| result.rows(words)).transpose()?.or(returns.then_some(data));
    let addressing = Addressing::new(space, &operands, line.number("offset")?.unwrap_or(0))?;
    Ok(Update { atomic, addressing, data, comparand, result })
}

fn load_scalars(line: &mut Line<'_>, name: &str) -> Decoded {
    let Some(form) = transfer(name).filter(|form| !form.stores) else { return Ok(None) };
    let operands = take_operands(line)?;
    let (result, base) = (operands[0].register()?, operands[1].register()?);
    let (step, offset) = match line.operand(2)?.place {
        Place::Integer(offset) => (Uniform::Constant(0), offset),
        _ => (line.operand(2)?.uniform(false)?, line.number("offset")?.unwrap_or(0)),
    };
    instruction(Class::Scalar, move |wave, machine| {
        let step = i64::from(wave.uniform(step) as u32);
        // The scalar unit ignores the address bits below the element's size.
        let address = wave.pair(base).wrapping_add_signed(step + offset);
        let address = address & !(form.bytes.min(4) as u64 - 1);
        let private = Private { scratch: &mut [], lanes: 1, lane: 0 };
        let bytes = machine.read(private, address, form.bytes)?;
        if form.bytes < 4 {
            wave.scalars[result] = form.merge(0, bytes);
        }
        for (register, word) in wave.scalars[result..].iter_mut().zip(bytes.as_chunks().0) {
            *register = u32::from_le_bytes(*word);
        }
        Ok(())
    })
}
