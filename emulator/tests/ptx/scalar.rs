//! Instructions that work on one lane's values, with results worked out from the manual.

use tilekiln_emulator::Class;

use crate::snippet;

fn check(cases: &[(&str, u32)]) {
    snippet::check(cases, |&value, _| value);
}

#[test]
fn integer_arithmetic() {
    check(&[
        ("add.s32 r0, 0x7fffffff, 1", 0x8000_0000),
        ("add.sat.s32 r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.sat.s32 r0, -2, 0x7fffffff", 0x8000_0000),
        ("sub.u16 h0, 1, 2; cvt.u32.u16 r0, h0", 0xffff),
        ("add.s64 d0, 0xffffffff, 1; mov.b64 {_, r0}, d0", 1),
        ("mul.lo.s32 r0, -3, 010", -24i32 as u32),
        ("mul.hi.s32 r0, -3, 5", u32::MAX),
        ("mul.hi.u32 r0, -3, 5", 4),
        ("mul.hi.u64 d0, -1, -1; cvt.u32.u64 r0, d0", 0xffff_fffe),
        ("mul.wide.s16 r0, -2, 0x4001", 0xffff_7ffe),
        ("mad.wide.u32 d0, -1, 2, 2; mov.b64 {r1, r0}, d0", 2),
        ("mad.hi.u32 r0, 0x80000000, 6, 10", 13),
        ("div.s32 r0, -7, 2", -3i32 as u32),
        ("div.u32 r0, -7, 2", 0x7fff_fffc),
        ("rem.u32 r0, 23, 5", 3),
        ("min.s32 r0, -1, 1", u32::MAX),
        ("min.u32 r0, -1, 1", 1),
        ("max.s16 h0, 0x8000, 5; cvt.u32.u16 r0, h0", 5),
        ("abs.s32 r0, -9", 9),
        ("neg.s32 r0, 9", -9i32 as u32),
    ]);
}

#[test]
fn doubles() {
    check(&[
        ("mov.f64 d0, -0d3FF0000000000000; mov.b64 {_, r0}, d0", 0xbff0_0000),
        ("mov.b32 r1, 0x3f800001; cvt.f64.f32 d0, r1; mov.b64 {r0, _}, d0", 1 << 29),
        ("add.rn.f64 d0, 0d3FF0000000000000, 0d3CB0000000000000; mov.b64 {r0, _}, d0", 1),
        ("sub.f64 d0, 0d3FF0000000000001, 0d3FF0000000000000; mov.b64 {_, r0}, d0", 0x3cb0_0000),
        ("mul.rn.f64 d0, 0d3FF0000000000001, 0d3FF0000000000002; mov.b64 {r0, _}, d0", 3),
        (".reg .f64 x; mov.f64 x, 0d3FF0000010000000; cvt.rn.f32.f64 r0, x", 0x3f80_0000),
        (".reg .f64 x; mov.f64 x, 0d3FF0000010000001; cvt.rn.f32.f64 r0, x", 0x3f80_0001),
    ]);
}

#[test]
fn waits_and_prefetches_only_count() {
    let waits = "mov.u64 d0, %globaltimer; nanosleep.u32 100; prefetch.global.L2 [data+4096];
        bar.sync 0, 32; mov.u64 d1, %globaltimer; sub.u64 d2, d1, d0; cvt.u32.u64 r0, d2";
    check(&[(waits, 0)]);
    let [with, without] = [waits, "mov.b32 r0, 0"].map(|it| snippet::run(&[it], 32, 1).unwrap().1);
    assert_eq!([Class::Wait, Class::Global].map(|it| with.of(it) - without.of(it)), [2, 1]);
    assert_eq!(with.global_read_bytes, 0);
}

#[test]
fn bits() {
    check(&[
        ("not.b32 r1, 0xff; and.b32 r2, r1, 0xff0; or.b32 r3, r2, 1; xor.b32 r0, r3, 3", 0xf02),
        ("cnot.b32 r0, 4", 0),
        ("shl.b32 r0, 1, 32", 0),
        ("shl.b32 r1, 3, 31; shr.u32 r0, r1, 30", 2),
        ("shr.s32 r0, 0x80000000, 99", u32::MAX),
        ("shr.b32 r0, 0x80000000, 31", 1),
        ("popc.b32 r0, -2", 31),
        ("clz.b32 r0, 0", 32),
        ("clz.b64 r0, 1", 63),
        ("brev.b32 r0, 6", 0x6000_0000),
        ("bfe.u32 r0, 0xabcd1234, 12, 8", 0xd1),
        ("bfe.s32 r0, 0xabcd1234, 12, 8", 0xffff_ffd1),
        ("bfe.s32 r0, 0xabcd1234, 28, 8", 0xffff_fffa),
        ("bfe.s32 r0, -1, 4, 0", 0),
        ("bfi.b32 r0, 0xfab, 0x11111111, 8, 8", 0x1111_ab11),
        ("prmt.b32 r0, 0x33221100, 0x77f65544, 0x4e61", 0x44ff_f611),
        ("lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x9c", 0x9c),
        ("shf.l.wrap.b32 r0, 0x89abcdef, 0x01234567, 36", 0x1234_5678),
        ("shf.r.clamp.b32 r0, 0x89abcdef, 0x01234567, 36", 0x0123_4567),
        ("shf.r.wrap.b32 r0, 0x89abcdef, 0x01234567, 8", 0x6789_abcd),
        ("mov.b32 r1, 0x11112222; mov.b32 {h0, h1}, r1; mov.b32 r0, {h1, h0}", 0x2222_1111),
        (
            "mov.b64 d0, 0x4000300020001; mov.b64 {h0, h1, h2, h3}, d0; mov.b32 r0, {h3, h1}",
            0x20004,
        ),
    ]);
}

#[test]
fn comparisons() {
    check(&[
        ("setp.lt.s32 p0, -1, 0; selp.b32 r0, 1, 2, p0", 1),
        ("setp.lo.u32 p0, -1, 0; selp.b32 r0, 1, 2, p0", 2),
        ("setp.ge.s64 p0|p1, 3, 3; selp.b32 r0, 1, 2, p1", 2),
        ("setp.ne.f32 p0, 0f7fc00000, 1.0; selp.b32 r0, 1, 2, p0", 2),
        ("setp.neu.f32 p0, 0f7fc00000, 1.0; selp.b32 r0, 1, 2, p0", 1),
        ("setp.eq.ftz.f32 p0, 0f00000001, 0f80000000; selp.b32 r0, 1, 2, p0", 1),
        ("mov.pred p1, 1; setp.eq.and.s32 p0, 1, 1, !p1; selp.b32 r0, 1, 2, p0", 2),
        ("mov.pred p1, 1; setp.eq.or.s32 p0, 1, 2, p1; selp.b32 r0, 1, 2, p0", 1),
        ("mov.pred p1, 1; not.pred p2, p1; xor.pred p0, p1, p2; selp.b32 r0, 1, 2, p0", 1),
        ("mov.pred p1, 1; mov.pred p2, 0; and.pred p0, p1, !p2; selp.b32 r0, 1, 2, p0", 1),
        ("mov.pred p1, 1; mov.pred p2, 0; or.pred p0, !p1, p2; selp.b32 r0, 1, 2, p0", 2),
        ("set.gt.u32.f32 r0, 2.0, 1.0", u32::MAX),
        ("set.le.f32.s32 r0, 1, 1", 0x3f80_0000),
        (
            "mov.b32 r1, 0x3c004000; mov.b32 r2, 0x40003c00; set.lt.f16x2.f16x2 r0, r1, r2",
            0x3c00_0000,
        ),
        ("mov.b32 r1, 0x7fff0000; setp.nan.f16x2 p0|p1, r1, r1; selp.b32 r0, 1, 2, p1", 1),
    ]);
}

#[test]
fn single_precision() {
    check(&[
        ("add.rn.f32 r0, 1.0, 0f33800000", 0x3f80_0000),
        ("sub.f32 r0, 0f7f800000, 0f7f800000", 0x7fff_ffff),
        ("mul.f32 r0, 0f00800000, 0.5", 0x0040_0000),
        ("mul.ftz.f32 r0, 0f00800000, -0.5", 0x8000_0000),
        ("add.sat.f32 r0, 0.75, 0.5", 0x3f80_0000),
        ("add.sat.f32 r0, 0f7fc00000, 0.5", 0),
        ("fma.rn.f32 r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x2880_0000),
        // The product is a tie, and the addend is too small for f64 to hold beside it.
        ("fma.rn.f32 r0, 0f3f800800, 0f3f800800, 0f00000001", 0x3f80_1001),
        ("min.f32 r0, 0f00000000, 0f80000000", 0x8000_0000),
        ("max.f32 r0, 0f7fc00000, -1.0", 0xbf80_0000),
        ("max.NaN.f32 r0, 0f7fc00000, -1.0", 0x7fff_ffff),
        ("abs.f32 r1, -2.0; neg.f32 r0, r1", 0xc000_0000),
        ("copysign.f32 r0, -1.0, 2.0", 0xc000_0000),
        ("div.rn.f32 r0, 1.0, 3.0", 0x3eaa_aaab),
        ("div.full.f32 r0, 0f7f000000, 0f7f000000", 0x3f80_0000),
        ("div.approx.f32 r0, 0f7f000000, 0f7f000000", 0),
        ("rcp.approx.ftz.f32 r0, -4.0", 0xbe80_0000),
        ("sqrt.rn.f32 r0, 2.0", 0x3fb5_04f3),
        ("rsqrt.approx.f32 r0, 4.0", 0x3f00_0000),
        ("ex2.approx.ftz.f32 r0, -130.0", 0),
        ("ex2.approx.f32 r0, 3.0", 0x4100_0000),
        ("lg2.approx.f32 r0, 8.0", 0x4040_0000),
        ("sin.approx.f32 r0, 0f3fc90fdb", 0x3f80_0000),
        ("cos.approx.f32 r0, 0f40490fdb", 0xbf80_0000),
        ("tanh.approx.f32 r0, -20.0", 0xbf80_0000),
    ]);
}

#[test]
fn half_precision() {
    check(&[
        ("mov.b32 r1, 0x7bff3c01; add.rn.f16x2 r0, r1, r1", 0x7c00_4001),
        ("mov.b32 r1, 0x0c003c01; mul.f16x2 r0, r1, r1", 0x0001_3c02),
        ("mov.b32 r1, 0x0c003c01; mul.ftz.f16x2 r0, r1, r1", 0x0000_3c02),
        ("mov.b32 r1, 0x3c01; mov.b32 r2, 0xbc02; fma.rn.f16x2 r0, r1, r1, r2", 0x0010),
        ("mov.b32 r1, 0x4000b800; fma.rn.relu.f16x2 r0, r1, r1, r1", 0x4600_0000),
        // 17/16 squared is a tie, which the least addend breaks.
        ("mov.b32 r1, 0x3f88; mov.b32 r2, 1; fma.rn.bf16x2 r0, r1, r1, r2", 0x3f91),
        ("mov.b32 r1, 0x7fffbc00; mov.b32 r2, 0x40004000; min.f16x2 r0, r1, r2", 0x4000_bc00),
        (
            "mov.b16 h0, 0x4200; ex2.approx.f16 h1, h0; neg.f16 h2, h1; mov.b32 r0, {h1, h2}",
            0xc800_4800,
        ),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("mov.b32 r1, 0x180; cvt.s32.s8 r0, r1", 0xffff_ff80),
        ("mov.b32 r1, -5; cvt.sat.u8.s32 r0, r1", 0),
        ("mov.b32 r1, -5; cvt.sat.s16.u32 r0, r1", 0x7fff),
        ("mov.b32 r1, -5; cvt.s64.s32 d0, r1; mov.b64 {_, r0}, d0", u32::MAX),
        ("cvt.rni.s32.f32 r0, 2.5", 2),
        ("cvt.rzi.s32.f32 r0, -2.5", -2i32 as u32),
        ("cvt.rmi.s32.f32 r0, -2.5", -3i32 as u32),
        ("cvt.rpi.u32.f32 r0, 2.5", 3),
        ("cvt.rzi.u32.f32 r0, -2.5", 0),
        ("cvt.rzi.s32.f32 r0, 0f7f800000", 0x7fff_ffff),
        ("cvt.rzi.s32.f32 r0, 0f7fc00000", 0),
        ("cvt.rmi.f32.f32 r0, -0.5", 0xbf80_0000),
        ("cvt.rn.f32.u32 r0, -1", 0x4f80_0000),
        ("cvt.rz.f32.u32 r0, -1", 0x4f7f_ffff),
        ("cvt.rm.f32.s32 r0, -16777217", 0xcb80_0001),
        ("cvt.rn.f32.u64 r0, 0x1000001000000001", 0x5d80_0001),
        ("cvt.rn.f16x2.f32 r0, 1.0, 65520.0", 0x3c00_7c00),
        ("cvt.rz.f16x2.f32 r0, -70000.0, 0f3f803fff", 0xfbff_3c01),
        ("cvt.rn.relu.satfinite.f16x2.f32 r0, -1.0, 0f7f800000", 0x7bff),
        ("cvt.rn.bf16x2.f32 r0, 0f3f808000, 0f3f818000", 0x3f80_3f82),
        ("cvt.rp.f16.f32 h0, 0f00000001; cvt.f32.f16 r0, h0", 0x3380_0000),
        ("mov.b16 h0, 0xc0a0; cvt.f32.bf16 r0, h0", 0xc0a0_0000),
        ("cvt.rn.satfinite.e4m3x2.f32 h0, 466.0, 0f3f880001; cvt.u32.u16 r0, h0", 0x7e39),
        ("cvt.rn.satfinite.e4m3x2.f32 h0, 0f3a800000, 0f3a800008; cvt.u32.u16 r0, h0", 0x0001),
        ("cvt.rn.satfinite.e4m3x2.f32 h0, 0fff800000, 0f7fc00000; cvt.u32.u16 r0, h0", 0xfe7f),
        (
            "mov.b32 r1, 0x7c004880; cvt.rn.satfinite.e5m2x2.f16x2 h0, r1; cvt.u32.u16 r0, h0",
            0x7b48,
        ),
        ("mov.b16 h0, 0x7e81; cvt.rn.f16x2.e4m3x2 r0, h0", 0x5f00_9800),
    ]);
}
