//! Floating-point arithmetic (PTX ISA, "Floating-Point Instructions" and "Half Precision
//! Floating-Point Instructions").
//!
//! Everything is computed in f64 and then rounded. For operands of at most 24 bits that gives the
//! correctly rounded sum, product, quotient and root; `fma` needs [`fused`].

use std::sync::LazyLock;

use super::decoder::Decoder;
use super::fail;
use super::instruction::Operation;
use super::registers::{LANES, Row, each_lane};
use super::types::low_bits;
use crate::Result;
use crate::float::{BF16, E4M3, E5M2, F16, Format};

pub type Numbers = [f64; LANES];

static F16_VALUES: LazyLock<Box<[f32; 1 << 16]>> = LazyLock::new(|| values(F16));
static E4M3_VALUES: LazyLock<Box<[f32; 1 << 8]>> = LazyLock::new(|| values(E4M3));

fn values<const N: usize>(format: Format) -> Box<[f32; N]> {
    let values: Vec<f32> = (0..N as u32).map(|code| format.decode(code)).collect();
    values.try_into().expect("there are N codes")
}

#[inline(always)]
fn look_up<const N: usize>(values: &[f32; N], row: &Row, shift: u32) -> Numbers {
    each_lane(|lane| values[(row[lane] >> shift) as usize % N].into())
}

#[inline(always)]
pub fn from_f32(code: u64) -> f64 {
    f32::from_bits(code as u32).into()
}

#[inline(always)]
pub fn to_f32(number: f64) -> u64 {
    if number.is_nan() { 0x7fff_ffff } else { (number as f32).to_bits().into() }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Real {
    F32,
    F16,
    BF16,
    E4M3,
    E5M2,
}

impl Real {
    pub fn named(name: &str) -> Option<Real> {
        Some(match name {
            "f32" => Real::F32,
            "f16" => Real::F16,
            "bf16" => Real::BF16,
            "e4m3" => Real::E4M3,
            "e5m2" => Real::E5M2,
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Real::F32 => 32,
            Real::F16 | Real::BF16 => 16,
            Real::E4M3 | Real::E5M2 => 8,
        }
    }

    fn least_normal(self) -> f64 {
        match self {
            Real::F32 | Real::BF16 => f32::MIN_POSITIVE.into(),
            Real::F16 | Real::E5M2 => 1.0 / 16384.0,
            Real::E4M3 => 1.0 / 64.0,
        }
    }

    pub fn largest(self) -> f64 {
        match self {
            Real::F32 => f32::MAX.into(),
            Real::F16 => 65504.0,
            Real::BF16 => BF16.decode(0x7f7f).into(),
            Real::E4M3 => 448.0,
            Real::E5M2 => 57344.0,
        }
    }

    /// The numbers in one field of each lane's value, counting from the lowest.
    pub fn unpack(self, row: &Row, field: u32) -> Numbers {
        let shift = field * self.bits() % 32;
        match self {
            Real::F32 => each_lane(|lane| from_f32(row[lane])),
            Real::F16 => look_up(&F16_VALUES, row, shift),
            Real::BF16 => each_lane(|lane| from_f32(row[lane] >> shift << 16)),
            Real::E4M3 => look_up(&E4M3_VALUES, row, shift),
            Real::E5M2 => each_lane(|lane| E5M2.decode((row[lane] >> shift) as u32).into()),
        }
    }

    /// As [`Real::unpack`]; if `flushes`, subnormal numbers become zeros.
    #[inline]
    pub fn read(self, row: &Row, field: u32, flushes: bool) -> Numbers {
        let mut numbers = self.unpack(row, field);
        if flushes {
            let least = self.least_normal();
            numbers.iter_mut().for_each(|x| *x = if x.abs() < least { *x * 0.0 } else { *x });
        }
        numbers
    }

    /// The nearest codes. Every NaN becomes the canonical one: positive, with all bits set.
    pub fn nearest(self, numbers: &Numbers) -> Row {
        match self {
            Real::F32 => each_lane(|lane| to_f32(numbers[lane])),
            Real::F16 => each_lane(|lane| F16.encode(numbers[lane]).into()),
            Real::BF16 => each_lane(|lane| BF16.encode(numbers[lane]).into()),
            Real::E4M3 => each_lane(|lane| E4M3.encode(numbers[lane]).into()),
            Real::E5M2 => each_lane(|lane| E5M2.encode(numbers[lane]).into()),
        }
    }

    /// One or two fields of codes, the first lowest.
    #[inline]
    pub fn pack(self, count: u32, codes: impl Fn(u32) -> Row) -> Row {
        let low = codes(0);
        if count == 1 {
            return low;
        }
        let (high, shift) = (codes(1), self.bits());
        each_lane(|lane| low[lane] | high[lane] << shift)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// How numbers become a result's codes.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub real: Real,
    pub rounding: Rounding,
    pub flushes: bool,
    /// `.sat`: clamps to [0, 1], and NaN becomes 0.
    saturates: bool,
    relu: bool,
    /// `.satfinite`
    pub stays_finite: bool,
}

impl Encoding {
    /// Rounds to nearest, and takes `.ftz`, `.sat` and `.relu`.
    pub fn new(real: Real, decoder: &mut Decoder<'_>) -> Self {
        let [flushes, saturates, relu] = ["ftz", "sat", "relu"].map(|word| decoder.has(word));
        Encoding {
            real,
            rounding: Rounding::Nearest,
            flushes,
            saturates,
            relu,
            stays_finite: false,
        }
    }

    pub fn codes(self, mut numbers: Numbers) -> Row {
        if self.saturates {
            numbers = numbers.map(|x| if x > 0.0 { x.min(1.0) } else { 0.0 });
        }
        if self.relu {
            numbers = numbers.map(|x| if x <= 0.0 { 0.0 } else { x });
        }
        if self.stays_finite {
            let largest = self.real.largest();
            numbers = numbers.map(|x| x.clamp(-largest, largest));
        }
        let mut codes = self.real.nearest(&numbers);
        if self.rounding != Rounding::Nearest {
            let rounded = self.real.unpack(&codes, 0);
            codes = each_lane(|lane| self.direct(codes[lane], rounded[lane], numbers[lane]));
        }
        if self.flushes {
            let (rounded, least) = (self.real.unpack(&codes, 0), self.real.least_normal());
            let sign = 1 << (self.real.bits() - 1);
            codes =
                each_lane(|lane| codes[lane] & if rounded[lane].abs() < least { sign } else { !0 });
        }
        codes
    }

    /// Steps from the nearest code to its neighbour, if it lies on the wrong side of `exact`.
    fn direct(self, code: u64, rounded: f64, exact: f64) -> u64 {
        let outwards = self.rounding == if exact < 0.0 { Rounding::Down } else { Rounding::Up };
        if outwards {
            code + u64::from(rounded.abs() < exact.abs())
        } else {
            code - u64::from(rounded.abs() > exact.abs())
        }
    }
}

/// The shape of one arithmetic instruction.
#[derive(Clone, Copy)]
struct Form {
    encoding: Encoding,
    count: u32,
}

impl Form {
    fn apply<const N: usize>(
        self,
        decoder: &mut Decoder<'_>,
        function: impl Fn(f64, f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Result<Operation> {
        let Form { encoding, count } = self;
        let bits = count * encoding.real.bits();
        decoder.signature(bits, &[bits; N])?;
        // The commonest forms take one pass over the lanes.
        let is_plain = !(encoding.flushes || encoding.saturates || encoding.relu);
        if is_plain && encoding.real == Real::F32 {
            return Ok(Operation::lanewise(move |a, b, c| {
                to_f32(function(from_f32(a), from_f32(b), from_f32(c)))
            }));
        }
        if is_plain && encoding.real == Real::F16 {
            let values: &[f32; 1 << 16] = &F16_VALUES;
            return Ok(Operation::lanewise(move |a, b, c| {
                let value = |code: u64| f64::from(values[usize::from(code as u16)]);
                let low = F16.encode(function(value(a), value(b), value(c)));
                if count == 1 {
                    return low.into();
                }
                let high = F16.encode(function(value(a >> 16), value(b >> 16), value(c >> 16)));
                (high << 16 | low).into()
            }));
        }
        Ok(Operation::rows(move |rows| {
            encoding.real.pack(count, |field| {
                let read = |at: usize| encoding.real.read(rows[at], field, encoding.flushes);
                let a = &read(0);
                let b = if N > 1 { &read(1) } else { a };
                let c = if N > 2 { &read(2) } else { a };
                encoding.codes(each_lane(|lane| function(a[lane], b[lane], c[lane])))
            })
        }))
    }
}

pub fn decode(name: &str, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let of = decoder.next_type()?;
    let Some(real) = of.real().filter(|real| real.bits() > 8) else { fail!("unknown instruction") };
    let form = Form { encoding: Encoding::new(real, decoder), count: of.count() };
    let precision = match name {
        "add" | "sub" | "mul" | "fma" | "mad" => decoder.choose(&["rn"]),
        "div" => Some(decoder.one_of(&["rn", "approx", "full"])?),
        "rcp" | "sqrt" => Some(decoder.one_of(&["rn", "approx"])?),
        _ => None,
    };
    match name {
        "add" => form.apply::<2>(decoder, |a, b, _| a + b),
        "sub" => form.apply::<2>(decoder, |a, b, _| a - b),
        "mul" => form.apply::<2>(decoder, |a, b, _| a * b),
        // Halves have so narrow a range that f64 loses only what cannot decide a rounding.
        "fma" if real == Real::F16 => form.apply::<3>(decoder, |a, b, c| a * b + c),
        "fma" | "mad" => form.apply::<3>(decoder, fused),
        // This form multiplies by a reciprocal, which is zero for divisors above 2^126.
        "div" if precision == Some("approx") => form.apply::<2>(decoder, |a, b, _| {
            a / if b.abs() * f64::from(f32::MIN_POSITIVE) > 1.0 { b * f64::INFINITY } else { b }
        }),
        "div" => form.apply::<2>(decoder, |a, b, _| a / b),
        "rcp" => form.apply::<1>(decoder, |a, _, _| a.recip()),
        "sqrt" => form.apply::<1>(decoder, |a, _, _| a.sqrt()),
        "abs" => form.apply::<1>(decoder, |a, _, _| a.abs()),
        "neg" => form.apply::<1>(decoder, |a, _, _| -a),
        "min" | "max" => {
            let (is_min, keeps_nan) = (name == "min", decoder.has("NaN"));
            form.apply::<2>(decoder, move |a, b, _| match (a.is_nan(), b.is_nan()) {
                (false, false) if a.total_cmp(&b).is_lt() == is_min => a,
                (false, false) => b,
                _ if keeps_nan => f64::NAN,
                (false, true) => a,
                (true, _) => b,
            })
        }
        "copysign" if real == Real::F32 => {
            decoder.signature(32, &[32, 32])?;
            Ok(Operation::lanewise(|sign, size, _| sign & 1 << 31 | size & low_bits(31)))
        }
        _ => {
            let function = transcendental(name)?;
            decoder.require(&["approx"])?;
            form.apply::<1>(decoder, move |a, _, _| function(a))
        }
    }
}

fn transcendental(name: &str) -> Result<fn(f64) -> f64> {
    Ok(match name {
        "rsqrt" => |x| x.sqrt().recip(),
        "ex2" => f64::exp2,
        "lg2" => f64::log2,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tanh" => f64::tanh,
        _ => fail!("unknown instruction"),
    })
}

/// `a * b + c` rounded to odd, so that rounding it again to a narrower format is still correct.
/// The product is exact, and Knuth's two-sum gives what the addition loses.
#[inline]
fn fused(a: f64, b: f64, c: f64) -> f64 {
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let lost = (product - (sum - from_c)) + (c - from_c);
    if lost.abs() > 0.0 {
        let truncated = sum.to_bits().wrapping_sub((lost.to_bits() ^ sum.to_bits()) >> 63);
        f64::from_bits(truncated | 1)
    } else {
        sum
    }
}
