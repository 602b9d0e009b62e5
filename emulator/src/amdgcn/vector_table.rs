//! What each per-lane instruction computes, by its mnemonic without `v_`.
//!
//! A 16-bit instruction with no entry is its 32-bit namesake on widened operands. For `f16` sums,
//! products and roots that is exact, since `f32` has more than twice the bits. A closure with one
//! source more than the instruction shows gets VCC, or else the result's old value.

use super::arithmetic::*;
use super::operation::{Half, Kind, Operation, Saturation, Slots, Value, op, relation};
use super::processor::Family;
use super::wave::join;
use crate::float::{BF16, E4M3, E5M2};

/// `clamp` selects the saturating form of a 32-bit integer instruction, and is then cleared.
pub fn lookup(name: &str, family: Family, clamp: &mut bool) -> Option<Operation> {
    // These parts of a name differ between families, and do not change the meaning.
    let name = name.replace("_nc_", "_").replace("_num_", "_").replace("_legacy_u16", "_u16");
    if let Some(operation) = saturating(&name).filter(|_| *clamp) {
        *clamp = false;
        return Some(operation);
    }
    let direct = |name: &str| integer(name).or_else(|| float(name)).or_else(|| compare(name));
    let fp8 = || fp8(&name).filter(|_| matches!(family, Family::Rdna4 | Family::Cdna4));
    half(&name).or_else(|| direct(&name)).or_else(|| conversion(&name)).or_else(fp8).or_else(|| {
        let stem = name.strip_suffix("16")?;
        let integer = if stem.ends_with('i') { Kind::I16 } else { Kind::U16 };
        Some(direct(&format!("{stem}32"))?.narrowed(integer))
    })
}

/// CDNA4's function of three bits at each place. Its table has bit `4a + 2b + c` set where it is 1.
pub fn bit_function(name: &str, table: u32) -> Option<Operation> {
    let whole = op(move |a: u32, b: u32, c: u32| {
        let matches = |row: u32, bit: u32, word: u32| if row & bit == 0 { !word } else { word };
        let rows = (0..8).filter(|row| table >> row & 1 == 1);
        rows.fold(0, |ones, row| {
            ones | matches(row, 4, a) & matches(row, 2, b) & matches(row, 1, c)
        })
    });
    match name {
        "bitop3_b32" => Some(whole),
        "bitop3_b16" => Some(whole.narrowed(Kind::U16)),
        _ => None,
    }
}

fn saturating(name: &str) -> Option<Operation> {
    Some(match name {
        "add_u32" => op(u32::saturating_add),
        "sub_u32" => op(u32::saturating_sub),
        "subrev_u32" => op(|a: u32, b: u32| b.saturating_sub(a)),
        "add_i32" => op(i32::saturating_add),
        "sub_i32" => op(i32::saturating_sub),
        _ => return None,
    })
}

#[rustfmt::skip]
fn integer(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" | "movrels_b32" | "movreld_b32" | "movrelsd_b32" | "swap_b32" => op(|a: u32| a),
        "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => op(|a: u32| a),
        "mov_b64" => op(|a: u64| a),
        "cndmask_b32" => op(|a: u32, b: u32, c: bool| if c { b } else { a }),
        "not_b32" => op(|a: u32| !a),
        "and_b32" => op(|a: u32, b: u32| a & b),
        "or_b32" => op(|a: u32, b: u32| a | b),
        "xor_b32" => op(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "lshlrev_b32" => op(|a: u32, b: u32| b.wrapping_shl(a)),
        "lshrrev_b32" => op(|a: u32, b: u32| b.wrapping_shr(a)),
        "ashrrev_i32" => op(|a: u32, b: i32| b.wrapping_shr(a)),
        "lshlrev_b64" => op(|a: u32, b: u64| b.wrapping_shl(a)),
        "lshrrev_b64" => op(|a: u32, b: u64| b.wrapping_shr(a)),
        "ashrrev_i64" => op(|a: u32, b: i64| b.wrapping_shr(a)),
        "lshl_or_b32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        "lshl_add_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_add_u64" => op(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_u32" | "add_i32" => op(u32::wrapping_add),
        "sub_u32" | "sub_i32" => op(u32::wrapping_sub),
        "subrev_u32" => op(|a: u32, b: u32| b.wrapping_sub(a)),
        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "add_co_u32" => op(u32::overflowing_add),
        "sub_co_u32" => op(u32::overflowing_sub),
        "subrev_co_u32" => op(|a: u32, b: u32| b.overflowing_sub(a)),
        "addc_co_u32" | "add_co_ci_u32" => op(u32::carrying_add),
        "subb_co_u32" | "sub_co_ci_u32" => op(u32::borrowing_sub),
        "subbrev_co_u32" | "subrev_co_ci_u32" => op(|a: u32, b: u32, c: bool| b.borrowing_sub(a, c)),
        "mul_lo_u32" => op(u32::wrapping_mul),
        "mul_hi_u32" => op(|a: u32, b: u32| a.carrying_mul(b, 0).1),
        "mul_hi_i32" => op(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => op(|a: u32, b: u32| product_u24(a, b) as u32),
        "mul_i32_i24" => op(|a: i32, b: i32| product_i24(a, b) as i32),
        "mul_hi_u32_u24" => op(|a: u32, b: u32| (product_u24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => op(|a: i32, b: i32| (product_i24(a, b) >> 32) as i32),
        "mad_u32_u24" => op(|a: u32, b: u32, c: u32| c.wrapping_add(product_u24(a, b) as u32)),
        "mad_i32_i24" => op(|a: i32, b: i32, c: i32| c.wrapping_add(product_i24(a, b) as i32)),
        "mad_u64_u32" | "mad_co_u64_u32" => op(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b))),
        "mad_i64_i32" | "mad_co_i64_i32" => op(signed_wide_sum),
        "sad_u32" => op(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "bfe_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_shr(b) & (1u32.wrapping_shl(c) - 1)),
        "bfe_i32" => op(signed_field),
        "bfi_b32" => op(|a: u32, b: u32, c: u32| a & b | !a & c),
        "bfm_b32" => op(|a: u32, b: u32| (1u32.wrapping_shl(a) - 1).wrapping_shl(b)),
        "bfrev_b32" => op(u32::reverse_bits),
        "perm_b32" => op(permute_bytes),
        "alignbit_b32" => op(|a: u32, b: u32, c: u32| (join(b, a) >> (c & 31)) as u32),
        "alignbyte_b32" => op(|a: u32, b: u32, c: u32| (join(b, a) >> (8 * (c & 3))) as u32),
        "bcnt_u32_b32" => op(|a: u32, b: u32| b.wrapping_add(a.count_ones())),
        "ffbh_u32" | "clz_i32_u32" => op(|a: u32| position(a.leading_zeros(), 32)),
        "ffbl_b32" | "ctz_i32_b32" => op(|a: u32| position(a.trailing_zeros(), 32)),
        "ffbh_i32" | "cls_i32" => op(leading_sign_bits),
        "mbcnt_lo_u32_b32" => count_lower_lanes(0),
        "mbcnt_hi_u32_b32" => count_lower_lanes(32),
        _ => match name.rsplit_once('_')? {
            (stem, "u32") => ordering::<u32>(stem)?,
            (stem, "i32") => ordering::<i32>(stem)?,
            _ => return None,
        },
    })
}

fn ordering<T: Value + Ord + 'static>(name: &str) -> Option<Operation> {
    Some(match name {
        "min" => op(T::min),
        "max" => op(T::max),
        "min3" => op(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => op(|a: T, b: T, c: T| a.max(b).max(c)),
        "minmax" => op(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => op(|a: T, b: T, c: T| a.max(b).min(c)),
        "med3" => op(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        _ => return None,
    })
}

/// Adds the number of set bits that stand for lower lanes; bit 0 stands for `first_lane`.
fn count_lower_lanes(first_lane: u32) -> Operation {
    let compute = move |slots: &mut Slots, lanes: usize| {
        for lane in 0..lanes {
            let lower = (((1u64 << lane) - 1) >> first_lane) as u32;
            let [bits, base, ..] = slots.sources.each_ref().map(|slot| slot[0][lane]);
            slots.results[0][0][lane] = base.wrapping_add((bits & lower).count_ones());
        }
    };
    Operation { sources: vec![Kind::B32; 2], results: vec![Kind::B32], compute: Box::new(compute) }
}

#[rustfmt::skip]
fn float(name: &str) -> Option<Operation> {
    Some(match name {
        "add_f32" => op(|a: f32, b: f32| a + b),
        "sub_f32" => op(|a: f32, b: f32| a - b),
        "subrev_f32" => op(|a: f32, b: f32| b - a),
        "mul_f32" => op(|a: f32, b: f32| a * b),
        "mul_legacy_f32" | "mul_dx9_zero_f32" => op(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma_f32" | "fmac_f32" | "fmaak_f32" | "fmamk_f32" => op(f32::mul_add),
        "mad_f32" | "mac_f32" | "madak_f32" | "madmk_f32" => op(unfused),
        "min_f32" => op(min),
        "max_f32" => op(max),
        "min3_f32" => op(|a: f32, b: f32, c: f32| min(min(a, b), c)),
        "max3_f32" => op(|a: f32, b: f32, c: f32| max(max(a, b), c)),
        "minmax_f32" => op(|a: f32, b: f32, c: f32| max(min(a, b), c)),
        "maxmin_f32" => op(|a: f32, b: f32, c: f32| min(max(a, b), c)),
        "med3_f32" => op(median),
        "minimum_f32" => op(minimum),
        "maximum_f32" => op(maximum),
        "minimum3_f32" => op(|a: f32, b: f32, c: f32| minimum(minimum(a, b), c)),
        "maximum3_f32" => op(|a: f32, b: f32, c: f32| maximum(maximum(a, b), c)),
        "minimummaximum_f32" => op(|a: f32, b: f32, c: f32| maximum(minimum(a, b), c)),
        "maximumminimum_f32" => op(|a: f32, b: f32, c: f32| minimum(maximum(a, b), c)),
        "floor_f32" => op(f32::floor),
        "ceil_f32" => op(f32::ceil),
        "trunc_f32" => op(f32::trunc),
        "rndne_f32" => op(f32::round_ties_even),
        "fract_f32" => op(|a: f32| fraction(a, 1f32.next_down())),
        "ldexp_f32" => op(|a: f32, b: i32| ldexp(a, b) as f32),
        "frexp_mant_f32" => op(|a: f32| frexp(a).0),
        "frexp_exp_i32_f32" => op(|a: f32| frexp(a).1),
        "rcp_f32" | "rcp_iflag_f32" => op(|a: f32| transcendental(a, f64::recip)),
        "sqrt_f32" => op(|a: f32| transcendental(a, f64::sqrt)),
        "rsq_f32" => op(|a: f32| transcendental(a, |x| x.sqrt().recip())),
        "exp_f32" => op(|a: f32| transcendental(a, f64::exp2)),
        "log_f32" => op(|a: f32| transcendental(a, f64::log2)),
        "sin_f32" => op(|a: f32| sine(a.into()) as f32),
        "cos_f32" => op(|a: f32| sine(f64::from(a).fract() + 0.25) as f32),
        "div_scale_f32" => op(division_scale),
        "div_fmas_f32" => op(|a: f32, b: f32, c: f32, scaled: bool| if scaled { division_unscale(a, b, c) } else { a.mul_add(b, c) }),
        "div_fixup_f32" => op(division_fixup),
        "cmp_class_f32" => op(|a: f32, b: u32| in_class(a, f32::MIN_POSITIVE, b)),
        "dot2_f32_f16" | "dot2c_f32_f16" | "dot2acc_f32_f16" => op(|a: u32, b: u32, c: f32| dot2(a, b, c) as f32),
        "add_f64" => op(|a: f64, b: f64| a + b),
        "mul_f64" => op(|a: f64, b: f64| a * b),
        "fma_f64" | "fmac_f64" => op(f64::mul_add),
        _ => return None,
    })
}

/// The 16-bit instructions that differ from their 32-bit namesakes.
#[rustfmt::skip]
fn half(name: &str) -> Option<Operation> {
    Some(match name {
        "lshlrev_b16" => op(|a: u16, b: u16| b << (a & 15)),
        "lshrrev_b16" => op(|a: u16, b: u16| b >> (a & 15)),
        "ashrrev_i16" => op(|a: u16, b: i16| b >> (a & 15)),
        "mad_u16" | "mad_i16" | "mad_legacy_i16" => op(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)),
        "sat_pk_u8_i16" => op(|a: i32| u16::from_le_bytes([a as i16, (a >> 16) as i16].map(|x| x.clamp(0, 255) as u8))),
        "mad_u32_u16" => op(|a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b))),
        "mad_i32_i16" => op(|a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b))),
        "sad_u16" => op(|a: u32, b: u32, c: u32| c.wrapping_add((a >> 16).abs_diff(b >> 16) + (a & 0xffff).abs_diff(b & 0xffff))),
        "fma_f16" | "fmac_f16" | "fmaak_f16" | "fmamk_f16" | "fma_legacy_f16" => op(|a: Half, b: Half, c: Half| Half(fused_half(a.0, b.0, c.0))),
        "mad_f16" | "mac_f16" | "madak_f16" | "madmk_f16" | "mad_legacy_f16" => op(|a: Half, b: Half, c: Half| Half(widen(narrow(a.0 * b.0, false)) + c.0)),
        "dot2_f16_f16" => op(|a: u32, b: u32, c: Half| Half(round_to_odd(dot2(a, b, c.0)))),
        "div_fixup_legacy_f16" => op(division_fixup).narrowed(Kind::U16),
        "fract_f16" => op(|a: Half| Half(fraction(a.0, widen(0x3bff)))),
        "ldexp_f16" => op(|a: Half, b: i16| Half(round_to_odd(ldexp(a.0, b.into())))),
        "frexp_exp_i16_f16" => op(|a: Half| frexp(a.0).1 as i16),
        "cmp_class_f16" => op(|a: Half, b: u16| in_class(a.0, widen(0x400), b.into())),
        "pack_b32_f16" => op(|a: Half, b: Half| narrow(a.0, false) | narrow(b.0, false) << 16),
        _ => return None,
    })
}

/// Rust's casts from floats truncate, saturate and turn NaN into zero, as these instructions do.
#[rustfmt::skip]
fn conversion(name: &str) -> Option<Operation> {
    Some(match name.strip_prefix("cvt_")? {
        "f32_i32" => op(|a: i32| a as f32),
        "f32_u32" => op(|a: u32| a as f32),
        "i32_f32" => op(|a: f32| a as i32),
        "u32_f32" => op(|a: f32| a as u32),
        "flr_i32_f32" | "floor_i32_f32" => op(|a: f32| a.floor() as i32),
        "rpi_i32_f32" | "nearest_i32_f32" => op(|a: f32| (a + 0.5).floor() as i32),
        "f16_f32" => op(Half),
        "f32_f16" => op(|a: Half| a.0),
        "hi_f32_f16" => op(|a: u32| widen(a >> 16)),
        "f16_i16" => op(|a: i16| Half(a.into())),
        "f16_u16" => op(|a: u16| Half(a.into())),
        "i16_f16" => op(|a: Half| a.0 as i16),
        "u16_f16" => op(|a: Half| a.0 as u16),
        "i32_i16" => op(|a: i16| i32::from(a)),
        "u32_u16" => op(|a: u16| u32::from(a)),
        "f32_ubyte0" => op(|a: u32| f32::from(a as u8)),
        "f32_ubyte1" => op(|a: u32| f32::from((a >> 8) as u8)),
        "f32_ubyte2" => op(|a: u32| f32::from((a >> 16) as u8)),
        "f32_ubyte3" => op(|a: u32| f32::from((a >> 24) as u8)),
        "pkrtz_f16_f32" | "pk_rtz_f16_f32" => op(pack_toward_zero),
        "pk_f16_f32" => op(|a: f32, b: f32, mode: Saturation| narrow(a, mode.0) | narrow(b, mode.0) << 16),
        "pk_bf16_f32" => op(|a: f32, b: f32| BF16.encode(a.into()) | BF16.encode(b.into()) << 16),
        "pk_u16_u32" => op(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        "pk_i16_i32" => op(|a: i32, b: i32| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        "f64_f32" => op(|a: f32| f64::from(a)),
        "f32_f64" => op(|a: f64| a as f32),
        "f64_i32" => op(|a: i32| f64::from(a)),
        "f64_u32" => op(|a: u32| f64::from(a)),
        "i32_f64" => op(|a: f64| a as i32),
        "u32_f64" => op(|a: f64| a as u32),
        _ => return None,
    })
}

/// RDNA4's and CDNA4's OCP formats. CDNA3 gives the same names to FNUZ formats, which are not emulated.
#[rustfmt::skip]
fn fp8(name: &str) -> Option<Operation> {
    Some(match name {
        "cvt_f32_fp8" => op(|a: u32| E4M3.decode(a)),
        "cvt_f32_bf8" => op(|a: u32| E5M2.decode(a)),
        "cvt_pk_f32_fp8" => op(|a: u16| unpack_fp8(E4M3, a)),
        "cvt_pk_f32_bf8" => op(|a: u16| unpack_fp8(E5M2, a)),
        "cvt_pk_fp8_f32" => op(|a: f32, b: f32, mode: Saturation| pack_fp8(E4M3, [a, b], mode.0)),
        "cvt_pk_bf8_f32" => op(|a: f32, b: f32, mode: Saturation| pack_fp8(E5M2, [a, b], mode.0)),
        _ => return None,
    })
}

fn compare(name: &str) -> Option<Operation> {
    let (name, kind) = name.strip_prefix("cmp_")?.split_once('_')?;
    let relation = relation(name)?;
    Some(match kind {
        "f32" => op(move |a: f32, b: f32| relation.holds(a, b)),
        "f64" => op(move |a: f64, b: f64| relation.holds(a, b)),
        "i32" => op(move |a: i32, b: i32| relation.holds(a, b)),
        "u32" => op(move |a: u32, b: u32| relation.holds(a, b)),
        "i64" => op(move |a: i64, b: i64| relation.holds(a, b)),
        "u64" => op(move |a: u64, b: u64| relation.holds(a, b)),
        _ => return None,
    })
}
