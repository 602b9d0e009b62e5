//! Loads, stores, atomics and asynchronous copies (PTX ISA, "Data Movement and Conversion
//! Instructions", "atom" and "red").

use std::collections::VecDeque;

use super::address::{Address, Gather};
use super::decoder::Decoder;
use super::fail;
use super::instruction::Operation;
use super::real::Real;
use super::registers::{LANES, each_lane, lanes};
use super::spaces::{POISON_BYTE, Place, Space, get, put};
use super::types::Type;
use super::warp::Step;
use crate::{Class, Result};

/// Orderings and scopes change nothing, because accesses happen one at a time.
const ORDERINGS: &[&str] = &[
    "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "cluster", "gpu", "sys",
];
const CACHE_HINTS: &[&str] = &[
    "nc",
    "ca",
    "cg",
    "cs",
    "lu",
    "cv",
    "wb",
    "wt",
    "L2::64B",
    "L2::128B",
    "L2::256B",
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
];

/// An atomic's new value, from the old one and the operands.
type Update = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

pub enum Access {
    Load(Address, Type),
    Store(Address, Type),
    Atomic(Address, Type, Update),
    /// A third source gives the bytes to read or, if `ignores`, says to read none.
    Copy {
        to: Address,
        from: Address,
        ignores: bool,
    },
    Commit,
    /// Without a number of groups to leave pending, it waits for uncommitted copies too.
    Wait(Option<u64>),
}

pub fn convert_address(decoder: &mut Decoder<'_>) -> Result<Operation> {
    let Some(space) = decoder.find(Space::named) else { fail!("unknown state space") };
    decoder.require(&["u64"])?;
    decoder.signature(64, &[64])?;
    let change = if decoder.has("to") { space.window().wrapping_neg() } else { space.window() };
    Ok(Operation::lanewise(move |address, _, _| address.wrapping_add(change)))
}

pub fn decode(name: &str, decoder: &mut Decoder<'_>) -> Result<Access> {
    decoder.ignore(CACHE_HINTS);
    if name == "cp" {
        return decode_copy(decoder);
    }
    decoder.ignore(ORDERINGS);
    let space = decoder.find(Space::named).unwrap_or(Space::Generic);
    let of = decoder.next_type()?;
    if of.bits < 8 {
        fail!("memory holds no predicates");
    }
    let count = match decoder.choose(&["v2", "v4", "v8"]) {
        Some("v2") => 2,
        Some("v4") => 4,
        Some(_) => 8,
        None => 1,
    };
    if matches!(name, "ld" | "atom") {
        decoder.destinations(count, of.bits..=64)?;
    }
    let address = Address::decode(space, count * of.bits as usize / 8, decoder)?;
    if name == "ld" {
        return Ok(Access::Load(address, of));
    }
    decoder.sources(count, of.bits..=64)?;
    if name == "st" {
        return Ok(Access::Store(address, of));
    }
    let update = match of.real() {
        Some(real) => real_update(real, of.count(), space, decoder)?,
        None => integer_update(of, decoder)?,
    };
    Ok(Access::Atomic(address, of, update))
}

fn integer_update(of: Type, decoder: &mut Decoder<'_>) -> Result<Update> {
    let int = of.integer();
    let names = ["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"];
    Ok(match decoder.one_of(&names)? {
        "add" => Box::new(|old, b, _| old.wrapping_add(b)),
        "min" => Box::new(move |old, b, _| int.min(old, b)),
        "max" => Box::new(move |old, b, _| int.max(old, b)),
        "and" => Box::new(|old, b, _| old & b),
        "or" => Box::new(|old, b, _| old | b),
        "xor" => Box::new(|old, b, _| old ^ b),
        "inc" => Box::new(move |old, b, _| if old >= int.extend(b) { 0 } else { old + 1 }),
        "dec" => Box::new(move |old, b, _| old.wrapping_sub(1).min(int.extend(b))),
        "exch" => Box::new(|_, b, _| b),
        _ => {
            decoder.source(of.bits)?;
            Box::new(move |old, b, c| if int.rank(old) == int.rank(b) { c } else { old })
        }
    })
}

fn real_update(real: Real, count: u32, space: Space, decoder: &mut Decoder<'_>) -> Result<Update> {
    decoder.require(&["add"])?;
    // The f32 form flushes subnormal numbers in global memory, and keeps them in shared memory.
    let flushes = !decoder.has("noftz") && space != Space::Shared;
    Ok(Box::new(move |old, b, _| {
        let mut operands = [0; LANES];
        operands[..2].copy_from_slice(&[old, b]);
        let sum = |field| {
            let numbers = real.read(&operands, field, flushes);
            let codes = real.nearest(&[numbers[0] + numbers[1]; LANES]);
            if flushes { real.nearest(&real.read(&codes, 0, true)) } else { codes }
        };
        real.pack(count, sum)[0]
    }))
}

fn decode_copy(decoder: &mut Decoder<'_>) -> Result<Access> {
    decoder.require(&["async"])?;
    match decoder.one_of(&["commit_group", "wait_group", "wait_all", "shared", "shared::cta"])? {
        "commit_group" => return Ok(Access::Commit),
        "wait_group" => return Ok(Access::Wait(Some(decoder.constant()?))),
        "wait_all" => return Ok(Access::Wait(None)),
        _ => decoder.require(&["global"])?,
    }
    let to = Address::decode(Space::Shared, 0, decoder)?;
    let from = Address::decode(Space::Global, 0, decoder)?;
    let bytes @ (4 | 8 | 16) = decoder.constant()? as usize else {
        fail!("a copy is 4, 8 or 16 bytes")
    };
    let ignores = decoder.peek().is_some_and(|operand| operand.is_predicate());
    if decoder.peek().is_some() {
        decoder.source(if ignores { 1 } else { 32 })?;
    }
    Ok(Access::Copy { to: to.sized(bytes), from: from.sized(bytes), ignores })
}

/// One thread's unfinished asynchronous copies, oldest first.
#[derive(Default)]
pub struct Copies {
    pending: VecDeque<PendingCopy>,
    committed_groups: u64,
}

struct PendingCopy {
    to: Place,
    data: [u8; 16],
    group: u64,
}

impl Access {
    pub fn class(&self) -> Class {
        match self {
            Access::Load(at, _) | Access::Store(at, _) | Access::Atomic(at, ..) => match at.space {
                Space::Generic | Space::Global | Space::Local => Class::Global,
                Space::Shared => Class::Shared,
                Space::Parameter => Class::Scalar,
            },
            Access::Copy { .. } => Class::Global,
            Access::Commit | Access::Wait(_) => Class::Wait,
        }
    }

    pub fn execute(&self, step: &mut Step<'_, '_>) -> Result<()> {
        let mut active = lanes(step.active);
        match *self {
            Access::Load(at, of) => at.gather(step, |step, gather| load(gather, of, step)),
            Access::Store(at, of) => at.gather(step, |step, gather| store(gather, of, step)),
            Access::Atomic(at, of, ref update) => {
                active.try_for_each(|lane| atomic(at, of, update, step, lane))
            }
            Access::Copy { to, from, ignores } => {
                active.try_for_each(|lane| start_copy(to, from, ignores, step, lane))
            }
            Access::Commit => {
                active.for_each(|lane| step.copies[lane].committed_groups += 1);
                Ok(())
            }
            Access::Wait(groups) => active.try_for_each(|lane| finish_copies(groups, step, lane)),
        }
    }
}

fn load(gather: &Gather, of: Type, step: &mut Step<'_, '_>) -> Result<()> {
    let bytes = step.spaces.read(gather.place)?;
    let (size, int) = (of.bits as usize / 8, of.integer());
    for (index, &register) in step.destinations.iter().enumerate() {
        let bytes = &bytes[index * size..];
        if gather.lanes.is_power_of_two() {
            let lane = gather.lanes.trailing_zeros() as usize;
            step.registers.set(register, lane, int.extend(get(bytes, size)));
        } else {
            let values = each_lane(|lane| int.extend(get(&bytes[gather.offsets[lane]..], size)));
            step.registers.write(register, gather.lanes, &values);
        }
    }
    Ok(())
}

fn store(gather: &Gather, of: Type, step: &mut Step<'_, '_>) -> Result<()> {
    let bytes = step.spaces.write(gather.place)?;
    let size = of.bits as usize / 8;
    for (index, &register) in step.sources[1..].iter().enumerate() {
        let (bytes, values) = (&mut bytes[index * size..], &step.registers[register]);
        for lane in lanes(gather.lanes) {
            put(&mut bytes[gather.offsets[lane]..], size, values[lane]);
        }
    }
    Ok(())
}

fn atomic(
    at: Address,
    of: Type,
    update: &Update,
    step: &mut Step<'_, '_>,
    lane: usize,
) -> Result<()> {
    let place = at.place(step, 0, lane);
    let operands: Vec<u64> = step.sources[1..].iter().map(|&r| step.registers[r][lane]).collect();
    step.spaces.global.admit_atomic(place.address);
    // An atomic counts as a read as well as a write.
    step.spaces.read(place)?;
    for (index, element) in step.spaces.write(place)?.chunks_mut(of.bits as usize / 8).enumerate() {
        let old = get(element, element.len());
        put(element, element.len(), update(old, operands[index], operands[operands.len() - 1]));
        if let Some(&register) = step.destinations.get(index) {
            step.registers.set(register, lane, old);
        }
    }
    Ok(())
}

fn start_copy(
    to: Address,
    from: Address,
    ignores: bool,
    step: &mut Step<'_, '_>,
    lane: usize,
) -> Result<()> {
    let (to, from) = (to.place(step, 0, lane), from.place(step, 1, lane));
    let bytes = match step.sources.get(2).map(|&register| step.registers[register][lane]) {
        Some(predicate) if ignores && predicate & 1 == 1 => 0,
        Some(bytes) if !ignores => bytes as u32 as usize,
        _ => to.bytes,
    };
    if bytes > to.bytes {
        fail!("a copy of {} bytes cannot read {bytes}", to.bytes);
    }
    let mut data = [0; 16];
    if bytes > 0 {
        from.check_alignment()?;
        data[..bytes].copy_from_slice(step.spaces.read_global(Place { bytes, ..from })?);
    }
    step.spaces.write(to)?.fill(POISON_BYTE);
    let copies = &mut step.copies[lane];
    copies.pending.push_back(PendingCopy { to, data, group: copies.committed_groups });
    Ok(())
}

fn finish_copies(groups_left: Option<u64>, step: &mut Step<'_, '_>, lane: usize) -> Result<()> {
    let copies = &mut step.copies[lane];
    copies.committed_groups += u64::from(groups_left.is_none());
    let finished = copies.committed_groups.saturating_sub(groups_left.unwrap_or(0));
    while let Some(copy) = copies.pending.pop_front_if(|copy| copy.group < finished) {
        step.spaces.write(copy.to)?.copy_from_slice(&copy.data[..copy.to.bytes]);
    }
    Ok(())
}
