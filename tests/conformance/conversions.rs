//! Conversions between f32, f16 and E4M3, on every value, every target and both modes. The
//! answers come from searching tables of the formats' values, and not from rounding code.

use crate::launch::{bytes, everywhere, run};
use tilekiln_dsl::{E4M3, F16, F32, Tensor, grid, kernel, tiles};
use tilekiln_dsl::{e4m3_requantise_nan_to_zero, e4m3_requantise_within};
use tilekiln_runtime::{Element, Numerics};

const HALVES: i32 = 1 << 16;

/// Each half gives four f32: itself, the tie with the next half, and that tie's two neighbours.
#[kernel]
fn convert(
    #[shape(HALVES)] halves: &Tensor<F16>,
    #[shape(4 * HALVES)] floats: &Tensor<F32>,
    #[shape(HALVES)] codes: &Tensor<E4M3>,
    #[shape(HALVES)] half_to_code: &mut Tensor<E4M3>,
    #[shape(HALVES)] half_to_float: &mut Tensor<F32>,
    #[shape(HALVES)] half_through_code: &mut Tensor<F16>,
    #[shape(4 * HALVES)] float_to_code: &mut Tensor<E4M3>,
    #[shape(4 * HALVES)] float_to_half: &mut Tensor<F16>,
    #[shape(4 * HALVES)] float_through_half: &mut Tensor<F32>,
    #[shape(HALVES)] code_to_half: &mut Tensor<F16>,
    #[shape(HALVES)] code_to_float: &mut Tensor<F32>,
) {
    let run = grid(tiles(HALVES, 256));
    let (half, code) = (halves.load(run), codes.load(run));
    half_to_code.store(run, half.to::<E4M3>());
    half_to_float.store(run, half.to::<F32>());
    half_through_code.store(run, half.to::<E4M3>().to::<F16>());
    code_to_half.store(run, code.to::<F16>());
    code_to_float.store(run, code.to::<F32>());
    let wide = tilekiln_dsl::span(4 * run.start(), 1024);
    let float = floats.load(wide);
    float_to_code.store(wide, float.to::<E4M3>());
    float_to_half.store(wide, float.to::<F16>());
    float_through_half.store(wide, float.to::<F16>().to::<F32>());
}

/// A format's numbers that are not negative, in the order of their codes.
struct Format {
    sizes: Vec<f32>,
    sign: u32,
    has_infinity: bool,
}

impl Format {
    fn new(
        mantissa_bits: u32,
        least_step: i32,
        count: u32,
        sign: u32,
        has_infinity: bool,
    ) -> Format {
        let size = |code: u32| {
            let binade = (code >> mantissa_bits).saturating_sub(1);
            (code - (binade << mantissa_bits)) as f32 * 2f32.powi(least_step + binade as i32)
        };
        Format { sizes: (0..count).map(size).collect(), sign, has_infinity }
    }

    fn value(&self, code: u32) -> f32 {
        let size = match (code & !self.sign) as usize {
            code if self.has_infinity && code == self.sizes.len() - 1 => f32::INFINITY,
            code => self.sizes.get(code).copied().unwrap_or(f32::NAN),
        };
        if code & self.sign == 0 { size } else { -size }
    }

    /// The nearest number, ties to the even code. Infinity stands where the next number would.
    fn nearest(&self, x: f32) -> f32 {
        let above =
            self.sizes.partition_point(|&size| size < x.abs()).clamp(1, self.sizes.len() - 1);
        let tie = (self.sizes[above - 1] + self.sizes[above]) / 2.0;
        let goes_up = x.abs() > tie || x.abs() == tie && above % 2 == 0;
        if x.is_nan() { x } else { self.value((above - usize::from(!goes_up)) as u32).copysign(x) }
    }
}

#[test]
fn every_half_and_every_code_converts_rightly_on_every_target() {
    let (f16, e4m3) =
        (Format::new(10, -24, 0x7c01, 0x8000, true), Format::new(3, -9, 0x7f, 0x80, false));
    assert_eq!([1.0625001, 466.0, 2f32.powi(-10)].map(|x| e4m3.nearest(x)), [1.125, 448.0, 0.0]);

    let halves: Vec<f32> = (0..HALVES as u32).map(|half| f16.value(half)).collect();
    let around = |(code, &half): (usize, &f32)| {
        let tie = f16
            .sizes
            .get((code & 0x7fff) + 1)
            .map_or(half, |next| (half + next.copysign(half)) / 2.0);
        // A half's own neighbour tests the ties of E4M3, which are halves.
        let beside = if code % 128 == 64 || code & 0x7fff < 0x2400 && code % 64 == 0 && half != 0.0
        {
            half
        } else {
            tie
        };
        [half, tie, beside.next_up(), beside.next_down()]
    };
    let floats: Vec<f32> = halves.iter().enumerate().flat_map(around).collect();
    let codes: Vec<f32> = (0..HALVES as u32).map(|number| e4m3.value(number % 256)).collect();
    let inputs = [
        bytes(Element::F16, 0..HALVES as u32),
        bytes(Element::F32, floats.iter().map(|float| float.to_bits())),
        bytes(Element::E4M3, 0..HALVES as u32),
    ];

    // For each output: its inputs, the format that they round to, and the one that it is stored in.
    let outputs = [
        (&halves, Some(&e4m3), Some(&e4m3)),
        (&halves, None, None),
        (&halves, Some(&e4m3), Some(&f16)),
        (&floats, Some(&e4m3), Some(&e4m3)),
        (&floats, Some(&f16), Some(&f16)),
        (&floats, Some(&f16), None),
        (&codes, None, Some(&f16)),
        (&codes, None, None),
    ];
    let answers = outputs.map(|(inputs, rounding, _)| {
        inputs.iter().map(|&x| rounding.map_or(x, |format| format.nearest(x))).collect::<Vec<f32>>()
    });
    for place in everywhere() {
        for &numerics in Numerics::COMPILED {
            for (number, got) in run(&convert(), &place, numerics, &inputs).into_iter().enumerate()
            {
                let (inputs, _, stored) = outputs[number];
                for ((bits, wanted), x) in got.into_iter().zip(&answers[number]).zip(inputs) {
                    let got = stored.map_or(f32::from_bits(bits), |format| format.value(bits));
                    let is_same =
                        got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan();
                    assert!(
                        is_same,
                        "output {number} on {place:?} in {numerics}: {x:e} gave {got:e}, not {wanted:e}"
                    );
                }
            }
        }
    }
}

/// Each rule for NaN and range, on a half and on the same number as an f32.
#[kernel]
fn requantise(#[shape(HALVES)] halves: &Tensor<F16>, #[shape(6, HALVES)] codes: &mut Tensor<E4M3>) {
    let run = grid(tiles(HALVES, 1024));
    let (half, float) = (halves.load(run), halves.load(run).to::<F32>());
    codes.store((0, run), e4m3_requantise_nan_to_zero(half));
    codes.store((1, run), e4m3_requantise_nan_to_zero(float));
    codes.store((2, run), e4m3_requantise_within(half, f64::INFINITY));
    codes.store((3, run), e4m3_requantise_within(float, f64::INFINITY));
    codes.store((4, run), e4m3_requantise_within(half, 448.0));
    codes.store((5, run), e4m3_requantise_within(float, 448.0));
}

#[test]
fn every_half_that_a_rule_covers_is_requantised_rightly_on_every_target() {
    let (f16, e4m3) =
        (Format::new(10, -24, 0x7c01, 0x8000, true), Format::new(3, -9, 0x7f, 0x80, false));
    let answer = |x: f32| (x, if x.is_nan() { 0.0 } else { e4m3.nearest(x) });
    let answers: Vec<_> = (0..HALVES as u32).map(|half| answer(f16.value(half))).collect();
    let inputs = [bytes(Element::F16, 0..HALVES as u32)];
    for place in everywhere() {
        for &numerics in Numerics::COMPILED {
            let codes = &run(&requantise(), &place, numerics, &inputs)[0];
            for (row, codes) in codes.chunks(HALVES as usize).enumerate() {
                for (&code, &(x, wanted)) in codes.iter().zip(&answers) {
                    let got = e4m3.value(code);
                    let is_covered = [true, !x.is_nan(), x.abs() <= 448.0][row / 2];
                    let is_right = match numerics {
                        Numerics::Fast => !is_covered || got == wanted,
                        _ => got.to_bits() == wanted.to_bits(),
                    };
                    assert!(is_right, "row {row} on {place:?} in {numerics}: {x:e} gave {got:e}");
                }
            }
        }
    }
}

#[kernel]
fn overflow(
    #[constant] is_allowed: i32,
    #[shape(64)] x: &Tensor<F32>,
    #[shape(64)] codes: &mut Tensor<E4M3>,
    #[shape(64)] halves: &mut Tensor<F16>,
) {
    codes.store(
        ..,
        tilekiln_dsl::fast_math_scope(|| {
            tilekiln_dsl::allow_saturation();
            tilekiln_dsl::e4m3_requantise(x.load(..))
        }),
    );
    halves.store(
        ..,
        tilekiln_dsl::fast_math_scope(|| {
            if is_allowed == 1 {
                tilekiln_dsl::allow_saturation();
            }
            x.load(..).to::<F16>()
        }),
    );
}

#[test]
fn rdna4_saturates_by_its_mode_only_where_every_half_allows_it() {
    let inputs = [bytes(Element::F32, [(-1e6f32).to_bits(); 64])];
    for (is_allowed, half) in [(0, 0xfc00), (1, 0xfbff)] {
        let outputs =
            run(&overflow(is_allowed), &("emu:gfx1201".into(), None), Numerics::Fast, &inputs);
        assert_eq!(outputs, [[0xfe; 64], [half; 64]]);
    }
}
