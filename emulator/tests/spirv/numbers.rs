//! Arithmetic and conversions, against known values.

use crate::harness::{assembly, glsl, run};

/// Evaluates GLSL expressions. `U(..)`, `I(..)` and `F(..)` hide a constant from the compiler.
fn check(cases: &[(&str, u32)]) {
    let hiders = "uint U(uint v) { return v; } int I(int v) { return v; }
        float F(float v) { return v; } float16_t H(float v) { return float16_t(v); }
        uint bits(float v) { return floatBitsToUint(v); }
        uint high(uint a, uint b) { uint h, l; umulExtended(a, b, h, l); return h; }
        int high(int a, int b) { int h, l; imulExtended(a, b, h, l); return h; }
        uint carry(uint a, uint b) { uint c; uaddCarry(a, b, c); return c; }
        uint borrow(uint a, uint b) { uint c; usubBorrow(a, b, c); return c; }";
    let store = |(index, case): (usize, &(&str, u32))| format!("y[{index}] = uint({});\n", case.0);
    let body: String = cases.iter().enumerate().map(store).collect();
    let output = run(&glsl(1, hiders, &body), &[], cases.len());
    for (&(expression, expected), found) in cases.iter().zip(output) {
        assert_eq!(found, expected, "{expression}");
    }
}

#[test]
fn integers() {
    check(&[
        ("U(7) - 9u", -2i32 as u32),
        ("U(0x10001) * 0x10003u", 0x40003),
        ("U(-7) / 2u", 0x7fff_fffc),
        ("I(-7) / 2", -3i32 as u32),
        ("U(23) % 5u", 3),
        ("I(-7) % 3", 2),
        ("-I(5) >> 1", -3i32 as u32),
        ("U(-5) >> 28", 15),
        ("U(3) << 31", 1 << 31),
        ("U(3) << U(32)", u32::MAX),
        ("(~U(5) & 12u | 16u) ^ 1u", 25),
        ("uint8_t(U(200)) + uint8_t(100)", 44),
        ("int(int8_t(I(200)))", -56i32 as u32),
        ("int16_t(I(-6)) / int16_t(4)", u32::MAX),
        ("(uint64_t(U(-1)) * 6ul) >> 32", 5),
        ("(int64_t(I(-1)) << 40) >> 62", u32::MAX),
        ("high(0x80000001u, 6u)", 3),
        ("high(-2, 6)", u32::MAX),
        ("carry(-1, 1) + 2 * carry(1, 1) + 4 * borrow(1, 2) + 8 * borrow(2, 2)", 5),
        ("bitfieldExtract(U(0xabcd), 4, 8)", 0xbc),
        ("bitfieldExtract(I(0xabcd), 4, 8)", 0xffff_ffbc),
        ("bitfieldInsert(U(0xabcd), 0x712u, 4, 8)", 0xa12d),
        ("bitfieldReverse(U(6))", 0x6000_0000),
        ("bitCount(U(0x1307))", 6),
        ("findLSB(U(40)) + 10 * findMSB(U(40)) + 100 * findMSB(I(-5))", 253),
        ("abs(I(-4)) + 10 * sign(I(9))", 14),
        ("min(I(-4), 3) + max(I(-4), 3)", u32::MAX),
        ("min(U(-4), 3u) + 2 * max(U(4), 3u)", 11),
        ("clamp(I(-9), -2, 5) + 10 * int(clamp(U(-9), 2u, 5u))", 48),
        ("I(-1) < 0 && I(0) <= 0 && I(1) > -1 && I(1) >= 1", 1),
        ("U(-1) < 0u || U(1) <= 0u || U(1) > 1u || U(1) >= 2u || U(1) != 1u", 0),
    ]);
}

#[test]
fn floats() {
    let bits = f32::to_bits;
    check(&[
        ("bits(F(0.1) + 0.2)", bits(0.1 + 0.2)),
        ("bits(-(F(0.1) - 0.7) * 0.3 / 7.0)", bits(-(0.1 - 0.7) * 0.3 / 7.0)),
        ("bits(mod(F(-7.0), 3.0))", bits(2.0)),
        ("bits(fma(F(4097.0), 4097.0, -16785408.0))", bits(1.0)),
        ("bits(H(2048.0) + H(3.0))", bits(2052.0)),
        ("bits(fma(H(47.0), H(47.0), H(-2208.0)))", bits(0.0)),
        ("bits(sqrt(F(2.0)))", bits(2f32.sqrt())),
        ("bits(inversesqrt(F(16.0)) + exp2(F(3.0)) + log2(F(32.0)))", bits(13.25)),
        ("1e4 * sin(F(1.0))", 8414),
        ("1e4 * cos(F(1.0))", 5403),
        ("1e4 * tanh(F(1.0))", 7615),
        ("1e4 * exp(F(1.0)) + 1e4 * log(F(2.0))", 34114),
        ("bits(floor(F(-2.5)) + 10 * trunc(F(-2.5)) + 100 * ceil(F(0.5)))", bits(77.0)),
        ("roundEven(F(2.5)) + 10 * roundEven(F(3.5))", 42),
        ("bits(ldexp(F(3.0), I(-149)))", 3),
        ("bits(min(F(1.0), 2.0) + 10 * max(F(1.0), 2.0) + abs(F(-100.0)))", bits(121.0)),
        ("clamp(F(9.0), 1.0, 5.0) + 10 * clamp(F(-9.0), 1.0, 5.0)", 15),
        ("int(F(-2.9))", -2i32 as u32),
        ("bits(float(U(-1)) + float(I(-4096)))", bits(4294963200.0)),
        ("bits(float16_t(I(-2051)) * H(1.0))", bits(-2052.0)),
        ("packHalf2x16(vec2(F(1.0), 2051.0))", 0x6801_3c00),
        ("bits(dot(unpackHalf2x16(U(0xc0003c00)), vec2(1.0, 10.0)))", bits(-19.0)),
        ("bits(float(bfloat16_t(F(259.0))))", bits(260.0)),
        ("bits(float(floate4m3_t(F(19.0))))", bits(20.0)),
        ("isnan(F(0.0) / F(0.0)) && isinf(F(1.0) / F(0.0)) && !isnan(F(1.0))", 1),
        ("F(1.0) < 2.0 && F(2.0) <= 2.0 && F(3.0) > 2.0 && F(2.0) >= 2.0 && F(0.0) == -0.0", 1),
    ]);
}

#[test]
fn vectors() {
    check(&[
        ("pack32(unpack8(U(0x11223344)).wxzy)", 0x3322_4411),
        ("pack64(uvec2(U(1), 2)) >> 31", 4),
        ("unpack16(uint64_t(U(0x12345678)) << 8)[1]", 0x3456),
        ("(uvec4(U(1), 2, 3, 4) * 3u)[U(2)]", 9),
        ("(vec3(F(1.0), 2.0, 3.0) * F(4.0))[1]", 8),
        ("mix(uvec2(1, 2), uvec2(3, 4), lessThan(uvec2(U(1), 9), uvec2(5)))[1]", 2),
        ("any(bvec2(U(0), 1)) && !all(bvec2(U(0), 1))", 1),
    ]);
}

/// The result of assembly that ends by defining the f32 `%value`.
fn evaluate(decorations: &str, body: &str) -> impl Fn([f32; 3]) -> f32 + use<> {
    let module = assembly(decorations, &format!("{body}; %result = OpBitcast %u32 %value"));
    move |input| f32::from_bits(run(&module, &input.map(f32::to_bits), 1)[0])
}

#[test]
fn a_round_trip_through_f16_is_removed_unless_both_halves_are_exact() {
    let body = "%half = OpFConvert %f16 %fa; %bits = OpBitcast %u16 %half
        %again = OpBitcast %f16 %bits; %value = OpFConvert %f32 %again";
    let both = "OpDecorate %half NoContraction; OpDecorate %value NoContraction";
    for (decorations, expected) in [("", 2051.0), (&both[..30], 2051.0), (both, 2052.0)] {
        assert_eq!(evaluate(decorations, body)([2051.0; 3]), expected, "{decorations}");
    }
}

#[test]
fn e4m3_saturates_only_when_decorated() {
    let body = "%small = OpFConvert %e4m3 %fa; %value = OpFConvert %f32 %small";
    let saturate = evaluate("OpDecorate %small SaturatedToLargestFloat8NormalConversionEXT", body);
    assert_eq!(saturate([-1e6; 3]), -448.0);
    assert!(saturate([f32::NAN; 3]).is_nan());
    assert!(evaluate("", body)([1e6; 3]).is_nan());
    assert_eq!(evaluate("", "%value = OpFConvert %f32 %three_e4m3")([0.0; 3]), 3.0);
}

#[test]
fn the_khr_multiply_add_is_fused_for_f16() {
    let body = "%ha = OpFConvert %f16 %fa; %hc = OpFConvert %f16 %fc
        %sum = OpFmaKHR %f16 %ha %ha %hc; %value = OpFConvert %f32 %sum";
    assert_eq!(evaluate("", body)([47.0, 0.0, -2208.0]), 1.0);
}

#[test]
fn nan_in_clamps_and_comparisons() {
    let input = [f32::NAN, 2.0, 5.0];
    assert_eq!(evaluate("", "%value = OpExtInst %f32 %glsl NClamp %fa %fb %fc")(input), 2.0);
    assert_eq!(evaluate("", "%value = OpExtInst %f32 %glsl NMin %fb %fa")(input), 2.0);
    assert!(evaluate("", "%value = OpExtInst %f32 %glsl FMax %fa %fb")(input).is_nan());
    for (comparison, expected) in [("FOrdNotEqual", 5.0), ("FUnordLessThan", 2.0)] {
        let body =
            format!("%is = Op{comparison} %bool %fa %fb; %value = OpSelect %f32 %is %fb %fc");
        assert_eq!(evaluate("", &body)(input), expected);
    }
}

#[test]
fn inserts_and_undefined_values() {
    let start = "%none = OpUndef %u32x2; %first = OpCompositeInsert %u32x2 %a %none 1
        %second = OpVectorInsertDynamic %u32x2 %first %b %c; %result = OpCompositeExtract %u32";
    for (part, expected) in [("%first 0", u32::MAX), ("%second 0", 8), ("%second 1", 7)] {
        assert_eq!(run(&assembly("", &format!("{start} {part}")), &[7, 8, 0], 1), [expected]);
    }
}
