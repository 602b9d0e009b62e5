//! Moves between lanes: DPP, the lane permutes, and the LDS crossbar's swizzles.

use super::decode::{Context, Decoded, simple};
use super::fail;
use super::syntax::{Line, Place, call, number};
use super::wave::{Row, Wave, active, join};
use crate::{Class, Result};

/// A choice of source lane for each lane.
pub struct Shuffle {
    /// Nothing where the pattern leaves its row or the wave.
    sources: [Option<u8>; 64],
    /// The lanes that `row_mask` and `bank_mask` leave on.
    enabled: u64,
    /// Whether a lane with no valid source reads zero. Otherwise it is not written.
    zero_if_invalid: bool,
    /// Whether a lane that EXEC turns off is a valid source.
    fetch_inactive: bool,
}

impl Shuffle {
    fn new(source: impl Fn(i64) -> Option<i64>) -> Shuffle {
        let sources = std::array::from_fn(|lane| source(lane as i64).map(|from| from as u8 & 63));
        Shuffle { sources, enabled: !0, zero_if_invalid: true, fetch_inactive: false }
    }

    /// Takes a line's DPP modifiers, if it has any.
    pub fn take(line: &mut Line<'_>) -> Result<Option<Box<Shuffle>>> {
        if !line.encoding.ends_with("_dpp") {
            return Ok(None);
        }
        let mut shuffle = match line.list("dpp8")?[..] {
            [] => Shuffle::take_dpp16(line)?,
            ref picks => Shuffle::within_groups(picks),
        };
        shuffle.fetch_inactive = line.number("fi")? == Some(1);
        Ok(Some(Box::new(shuffle)))
    }

    fn within_groups(picks: &[i64]) -> Shuffle {
        let size = picks.len() as i64;
        Shuffle::new(|lane| Some(lane / size * size + picks[(lane % size) as usize]))
    }

    fn take_dpp16(line: &mut Line<'_>) -> Result<Shuffle> {
        let rows = line.number("row_mask")?.unwrap_or(15);
        let banks = line.number("bank_mask")?.unwrap_or(15);
        let is_on = |lane: &i64| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 == 1;
        let enabled = (0..64).filter(is_on).map(|lane| 1u64 << lane).sum();
        let zero_if_invalid = line.flag("bound_ctrl");
        let pattern = match line.list("quad_perm")?[..] {
            [] => Shuffle::take_row_pattern(line)?,
            ref picks => Shuffle::within_groups(picks),
        };
        Ok(Shuffle { enabled, zero_if_invalid, ..pattern })
    }

    fn take_row_pattern(line: &mut Line<'_>) -> Result<Shuffle> {
        let is_pattern = |name: &str| name.starts_with("row_") || name.starts_with("wave_");
        let Some(&(name, _)) = line.modifiers.iter().find(|(name, _)| is_pattern(name)) else {
            fail!("the DPP pattern is unknown");
        };
        let by = line.take(name).filter(|text| !text.is_empty()).map_or(Ok(0), number)?;
        let source: fn(i64, i64) -> Option<i64> = match (name, by) {
            ("row_shl", _) => |lane, by| (lane % 16 + by < 16).then_some(lane + by),
            ("row_shr", _) => |lane, by| (lane % 16 >= by).then_some(lane - by),
            ("row_ror", _) => |lane, by| Some(lane & !15 | (lane - by) & 15),
            ("row_xmask", _) => |lane, by| Some(lane ^ by),
            ("row_share" | "row_newbcast", _) => |lane, by| Some(lane & !15 | by),
            ("row_mirror", _) => |lane, _| Some(lane ^ 15),
            ("row_half_mirror", _) => |lane, _| Some(lane ^ 7),
            ("row_bcast", 15) => |lane, _| (lane >= 16).then_some((lane & !15) - 1),
            ("row_bcast", 31) => |lane, _| (lane >= 32).then_some(31),
            ("wave_shl", _) => |lane, _| (lane < 63).then_some(lane + 1),
            ("wave_shr", _) => |lane, _| (lane > 0).then_some(lane - 1),
            ("wave_rol", _) => |lane, _| Some(lane + 1),
            ("wave_ror", _) => |lane, _| Some(lane - 1),
            _ => fail!("unknown modifier {name}"),
        };
        Ok(Shuffle::new(|lane| source(lane, by)))
    }

    /// Fills `values` from a register, and returns the lanes that may be written.
    pub fn apply(&self, wave: &Wave, row: usize, values: &mut Row) -> u64 {
        let readable = if self.fetch_inactive { wave.all_lanes() } else { wave.exec() };
        let mut enabled = self.enabled;
        for (lane, value) in values.iter_mut().enumerate().take(wave.lanes) {
            let source = self.sources[lane].filter(|&from| readable >> from & 1 == 1);
            *value = source.map_or(0, |from| wave.vectors[row][usize::from(from)]);
            enabled &= !(u64::from(source.is_none() && !self.zero_if_invalid) << lane);
        }
        enabled
    }

    fn copy(&self, wave: &mut Wave, from: usize, to: usize) {
        let mut values = [0; 64];
        for lane in active(self.apply(wave, from, &mut values) & wave.exec()) {
            wave.vectors[to][lane] = values[lane];
        }
    }
}

pub fn decode(line: &mut Line<'_>, _: &Context<'_>) -> Decoded {
    match line.name {
        "v_readfirstlane_b32" | "v_readlane_b32" => read_lane(line),
        "v_writelane_b32" => {
            let (row, value) = (line.operand(0)?.rows(1)?, line.operand(1)?.uniform(false)?);
            let lane = line.operand(2)?.uniform(false)?;
            simple(Class::CrossLane, move |wave| {
                let lane = wave.uniform(lane) as usize % wave.lanes;
                wave.vectors[row][lane] = wave.uniform(value) as u32;
            })
        }
        "v_permlane16_b32" | "v_permlane16_var_b32" => permute_rows(line, 0),
        "v_permlanex16_b32" | "v_permlanex16_var_b32" => permute_rows(line, 16),
        "ds_swizzle_b32" => {
            let (to, from) = (line.operand(0)?.rows(1)?, line.operand(1)?.rows(1)?);
            let shuffle = swizzle(line.take("offset").unwrap_or("0"))?;
            simple(Class::CrossLane, move |wave| shuffle.copy(wave, from, to))
        }
        "ds_bpermute_b32" | "ds_permute_b32" => permute(line),
        _ => Ok(None),
    }
}

fn read_lane(line: &Line<'_>) -> Decoded {
    let (result, row) = (line.operand(0)?.register()?, line.operand(1)?.rows(1)?);
    let is_first = line.name == "v_readfirstlane_b32";
    let chosen = if is_first { None } else { Some(line.operand(2)?.uniform(false)?) };
    simple(Class::CrossLane, move |wave| {
        let lane = chosen.map_or(wave.exec().trailing_zeros().into(), |lane| wave.uniform(lane));
        wave.scalars[result] = wave.vectors[row][lane as usize % wave.lanes];
    })
}

/// Each lane picks a lane of its own row of 16, or of the other row if `across` is 16.
fn permute_rows(line: &mut Line<'_>, across: i64) -> Decoded {
    let (to, from) = (line.operand(0)?.rows(1)?, line.operand(1)?.rows(1)?);
    let flags = line.list("op_sel")?;
    let [fetch_inactive, zero_if_invalid] = [0, 1].map(|index| flags.get(index) == Some(&1));
    let copy = move |wave: &mut Wave, pick: &dyn Fn(&Wave, usize) -> u64| {
        let source = |lane: i64| Some(lane & !15 ^ across | pick(wave, lane as usize) as i64 & 15);
        Shuffle { fetch_inactive, zero_if_invalid, ..Shuffle::new(source) }.copy(wave, from, to);
    };
    if let Place::Vector(picks) = line.operand(2)?.place {
        return simple(Class::CrossLane, move |wave| {
            copy(wave, &|wave, lane| wave.vectors[picks][lane].into());
        });
    }
    let (low, high) = (line.operand(2)?.uniform(false)?, line.operand(3)?.uniform(false)?);
    simple(Class::CrossLane, move |wave| {
        let picks = join(wave.uniform(low) as u32, wave.uniform(high) as u32);
        copy(wave, &|_, lane| picks >> (lane % 16 * 4));
    })
}

/// `ds_bpermute` pulls from the lane that an address names, and `ds_permute` pushes to it.
fn permute(line: &mut Line<'_>) -> Decoded {
    let row = |index| line.operand(index)?.rows(1);
    let (to, addresses, from) = (row(0)?, row(1)?, row(2)?);
    let offset = line.number("offset")?.unwrap_or(0) as usize;
    let pulls = line.name == "ds_bpermute_b32";
    simple(Class::CrossLane, move |wave| {
        let (exec, mut values) = (wave.exec(), [0; 64]);
        for lane in active(exec) {
            let other = ((wave.vectors[addresses][lane] as usize + offset) / 4) & (wave.lanes - 1);
            let (source, target) = if pulls { (other, lane) } else { (lane, other) };
            if exec >> source & 1 == 1 {
                values[target] = wave.vectors[from][source];
            }
        }
        active(exec).for_each(|lane| wave.vectors[to][lane] = values[lane]);
    })
}

/// The pattern of a `ds_swizzle_b32`, from LLVM's spelling of its offset.
fn swizzle(text: &str) -> Result<Shuffle> {
    let masks = |and: i64, or: i64, xor: i64| {
        Shuffle::new(|lane| Some(lane & 32 | (lane & and | or) & 31 ^ xor))
    };
    let fields: Vec<_> = call(text, "swizzle").unwrap_or(text).split(',').collect();
    Ok(match fields[..] {
        ["0"] => masks(0, 0, 0),
        ["QUAD_PERM", a, b, c, d] => {
            Shuffle::within_groups(&[number(a)?, number(b)?, number(c)?, number(d)?])
        }
        ["SWAP", size] => masks(31, 0, number(size)?),
        ["REVERSE", size] => masks(31, 0, number(size)? - 1),
        ["BROADCAST", size, lane] => masks(32 - number(size)?, number(lane)?, 0),
        ["BITMASK_PERM", letters] => {
            let letters = letters.trim_matches('"').chars();
            let bits =
                |of: &str| letters.clone().fold(0, |all, x| all << 1 | i64::from(of.contains(x)));
            masks(bits("pi"), bits("1"), bits("i"))
        }
        _ => fail!("unknown modifier offset:{text}"),
    })
}
