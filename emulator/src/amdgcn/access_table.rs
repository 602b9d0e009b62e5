//! What each memory instruction moves or computes, by its mnemonic without the address space.

use super::arithmetic::{max, min, narrow, widen};
use super::vector::Field;

/// A load or a store.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub stores: bool,
    /// Bytes for each lane and address.
    pub bytes: usize,
    signed: bool,
    /// The part of the register that a value of one or two bytes occupies.
    pub field: Field,
    /// The unit of the two offsets of an LDS instruction with two addresses.
    pub pair_stride_bytes: Option<i64>,
}

impl Transfer {
    /// A register after one or two bytes have been loaded into it.
    #[inline]
    pub fn merge(self, old: u32, bytes: &[u8]) -> u32 {
        let value = match (bytes, self.signed) {
            (&[low, high], true) => i16::from_le_bytes([low, high]) as u32,
            (&[low, high], false) => u16::from_le_bytes([low, high]).into(),
            (_, true) => bytes[0] as i8 as u32,
            (_, false) => bytes[0].into(),
        };
        old & !self.field.mask() | value << self.field.shift & self.field.mask()
    }
}

/// The families order the parts of these names differently, so each part is read on its own.
pub fn transfer(name: &str) -> Option<Transfer> {
    let mut parts = name.split('_');
    let (stores, mut pair_unit) = match parts.next()? {
        "load" | "read" => (false, None),
        "store" | "write" => (true, None),
        "read2" => (false, Some(1)),
        "write2" => (true, Some(1)),
        "read2st64" => (false, Some(64)),
        "write2st64" => (true, Some(64)),
        _ => return None,
    };
    let (mut field, mut element) = (Field::WORD, None);
    for part in parts {
        match part {
            "2addr" => pair_unit = Some(1),
            "stride64" => pair_unit = Some(64),
            "d16" => field = Field::half(false),
            "hi" => field = Field::half(true),
            _ => element = Some(size_and_sign(part)?),
        }
    }
    let (bytes, signed) = element?;
    let pair_stride_bytes = pair_unit.map(|unit| unit * bytes as i64);
    Some(Transfer { stores, bytes, signed, field, pair_stride_bytes })
}

fn size_and_sign(name: &str) -> Option<(usize, bool)> {
    Some(match name {
        "b8" | "u8" | "byte" | "ubyte" => (1, false),
        "i8" | "sbyte" => (1, true),
        "b16" | "u16" | "short" | "ushort" => (2, false),
        "i16" | "sshort" => (2, true),
        "b32" | "dword" => (4, false),
        "b64" | "dwordx2" => (8, false),
        "b96" | "dwordx3" => (12, false),
        "b128" | "dwordx4" => (16, false),
        "b256" | "dwordx8" => (32, false),
        "b512" | "dwordx16" => (64, false),
        _ => return None,
    })
}

pub struct Atomic {
    pub words: usize,
    pub compares: bool,
    /// From the old value, the data and the comparand to the new value.
    pub combine: fn(u64, u64, u64) -> u64,
}

pub fn atomic(name: &str) -> Option<Atomic> {
    let name = name.trim_start_matches("atomic_").replace("_rtn", "").replace("_num", "");
    let (name, words) = match name.strip_suffix("_x2") {
        Some(stem) => (stem, 2),
        None => (name.as_str(), 1 + usize::from(name.ends_with("64"))),
    };
    let mut unsigned = ["_b32", "_u32", "_b64", "_u64"].into_iter();
    let name = unsigned.find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    let combine: fn(u64, u64, u64) -> u64 = match (name, words) {
        ("swap" | "wrxchg" | "storexchg", _) => |_, x, _| x,
        ("cmpswap" | "cmpst" | "cmpstore", _) => |old, x, with| if old == with { x } else { old },
        ("add", _) => |old, x, _| old.wrapping_add(x),
        ("sub", _) => |old, x, _| old.wrapping_sub(x),
        ("and", _) => |old, x, _| old & x,
        ("or", _) => |old, x, _| old | x,
        ("xor", _) => |old, x, _| old ^ x,
        ("min" | "umin", _) => |old, x, _| old.min(x),
        ("max" | "umax", _) => |old, x, _| old.max(x),
        ("min_i32" | "smin", 1) => |old, x, _| (old as i32).min(x as i32) as u64,
        ("max_i32" | "smax", 1) => |old, x, _| (old as i32).max(x as i32) as u64,
        ("min_i64" | "smin", 2) => |old, x, _| (old as i64).min(x as i64) as u64,
        ("max_i64" | "smax", 2) => |old, x, _| (old as i64).max(x as i64) as u64,
        ("add_f32", 1) => |old, x, _| on_floats(old, x, |a, b| a + b),
        ("min_f32" | "fmin", 1) => |old, x, _| on_floats(old, x, min),
        ("max_f32" | "fmax", 1) => |old, x, _| on_floats(old, x, max),
        ("pk_add_f16", 1) => |old, x, _| add_halves(old, x) | add_halves(old >> 16, x >> 16) << 16,
        _ => return None,
    };
    Some(Atomic { words, compares: name.starts_with("cmp"), combine })
}

fn on_floats(a: u64, b: u64, function: fn(f32, f32) -> f32) -> u64 {
    function(f32::from_bits(a as u32), f32::from_bits(b as u32)).to_bits().into()
}

fn add_halves(a: u64, b: u64) -> u64 {
    narrow(widen(a as u32) + widen(b as u32), false).into()
}
