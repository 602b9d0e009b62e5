//! Memory, control flow and the instructions that join lanes.

use tilekiln_emulator::{Class, Kernel, Memory, ptx};

use crate::snippet::{self, assemble, launch, run};

/// A snippet, and each lane's result.
type Case<'a> = (&'a str, fn(u32) -> u32);

fn check(cases: &[Case<'_>]) {
    snippet::check(cases, |expected, lane| expected(lane));
}

/// Four bytes of `data`.
fn word(first_byte: u32) -> u32 {
    u32::from_le_bytes([0, 1, 2, 3].map(|index| (first_byte + index) as u8))
}

#[test]
fn loads_stores_and_atomics() {
    check(&[
        ("mad.wide.u32 d0, t, 16, data;
         ld.global.nc.v4.b32 {r1, _, r0, r2}, [d0]", |t| word(16 * t + 8)),
        ("add.s64 d0, data, 256; ld.global.L1::evict_last.s8 r0, [d0+-2]", |_| -2i32 as u32),
        ("ld.acquire.gpu.global.u16 r0, [data+254]; fence.acq_rel.gpu; membar.gl", |_| 0xfffe),
        (".local .align 8 .b8 own[8];
         st.local.v2.b32 [own], {7, t}; ld.local.b32 r0, [own+4]", |t| t),
        ("cvta.shared.u64 d0, tile; mad.wide.u32 d1, t, 4, d0; st.b32 [d1], t; bar.warp.sync -1;
          cvta.to.shared.u64 d2, d0; ld.volatile.shared.b32 r0, [d2+20]", |_| 5),
        // One instruction reaches two spaces, and overwrites its own address.
        ("cvta.shared.u64 d0, tile; setp.lt.u32 p0, t, 9; selp.b64 d0, d0, data, p0;
          ld.u32 d0, [d0+8]; cvt.u32.u64 r0, d0", |t| if t < 9 { 2 } else { word(8) }),
        ("mov.u32 r1, tile+8; ld.shared.b32 r0, [r1+4]", |_| 3),
        ("atom.relaxed.gpu.global.add.u32 r0, [data], 2", |t| word(0) + 2 * t),
        ("red.shared.max.s32 [tile], t; ld.shared.b32 r0, [tile]", |_| 31),
        ("atom.shared.inc.u32 r0, [tile+4], 2", |t| (t + 1) % 3),
        ("atom.shared.dec.u32 r0, [tile+8], 2", |t| 2 - t % 3),
        ("atom.shared.cas.b32 r0, [tile+16], t, 99", |t| if t <= 4 { 4 } else { 99 }),
        ("st.global.b32 [data], 0;
         atom.global.add.f32 r0, [data], 0.5", |t| (t as f32 / 2.0).to_bits()),
        ("st.global.b32 [data], 0; mov.b32 r1, 0x3c000001; red.global.add.noftz.f16x2 [data], r1;
          ld.global.b32 r0, [data]", |_| 0x5000_0020),
    ]);
}

#[test]
fn copies_land_at_their_wait() {
    let start = "mov.u32 r1, tile; mad.lo.u32 r1, t, 32, r1; st.shared.b32 [r1+16], 0;
        cp.async.cg.shared.global [r1], [data+16], 16, 6; cp.async.commit_group;
        cp.async.ca.shared.global [r1+16], [data+32], 8; cp.async.commit_group";
    let case = |wait, offset| {
        format!("{start}; cp.async.{wait}; ld.shared.b32 r0, [r1+{offset}]; cp.async.wait_all")
    };
    check(&[
        (&case("wait_group 2", 0), |_| u32::MAX),
        (&case("wait_group 1", 0), |_| word(16)),
        (&case("wait_group 1", 4), |_| word(20) & 0xffff),
        (&case("wait_group 1", 16), |_| u32::MAX),
        (&case("wait_all", 16), |_| word(32)),
        (
            "setp.lt.u32 p0, t, 5; mov.u32 r1, tile; mad.lo.u32 r1, t, 4, r1;
          cp.async.ca.shared.global [r1], [data+4], 4, p0;
           cp.async.wait_all; ld.shared.b32 r0, [r1]",
            |t| if t < 5 { 0 } else { word(4) },
        ),
    ]);
}

#[test]
fn sums_of_bytes_wrap_or_saturate() {
    let product = |form: &str| {
        format!(
            "mov.b32 r1, 0xffffffff; mov.b32 r2, 0x7fffffff;
             mma.sync.aligned.m16n8k32.row.col.{form}.s32 {{r0, r1, r2, r3}}, {{r1, r1, r1, r1}}, {{r1, r1}}, {{r2, r2, r2, r2}}"
        )
    };
    check(&[
        (&product("s32.s8.s8"), |_| 0x7fff_ffff + 32),
        (&product("s32.s8.u8"), |_| 0x7fff_ffff - 32 * 255),
        (&product("satfinite.s32.s8.s8"), |_| 0x7fff_ffff),
    ]);
}

#[test]
fn shuffles_and_votes() {
    check(&[
        ("shfl.sync.bfly.b32 r0, t, 5, 31, -1", |t| t ^ 5),
        ("shfl.sync.up.b32 r0, t, 3, 0, -1", |t| if t < 3 { t } else { t - 3 }),
        ("shfl.sync.down.b32 r0, t, 3, 0x181f, -1", |t| if t % 8 < 5 { t + 3 } else { t }),
        ("shfl.sync.idx.b32 r0, t, 6, 0x1c1f, -1", |t| t / 4 * 4 + 2),
        ("shfl.sync.up.b32 r1|p0, t, 1, 0x1000, -1; selp.b32 r0, 1, 0, p0", |t| {
            (t % 16 != 0).into()
        }),
        ("mov.b32 r0, t; setp.lt.u32 p0, t, 8; @p0 shfl.sync.bfly.b32 r0, r0, 7, 31, 0xff", |t| {
            if t < 8 { 7 - t } else { t }
        }),
        ("redux.sync.add.s32 r0, t, -1", |_| 496),
        ("setp.lt.u32 p0, t, 4; vote.sync.ballot.b32 r0, !p0, -1", |_| !0xf),
        ("setp.lt.u32 p0, t, 4; vote.sync.any.pred p1, p0, -1; selp.b32 r0, 1, 0, p1", |_| 1),
        ("setp.lt.u32 p0, t, 4; vote.sync.all.pred p1, p0, -1; selp.b32 r0, 1, 0, p1", |_| 0),
        ("setp.lt.u32 p0, t, 0; vote.sync.uni.pred p1, p0, -1; selp.b32 r0, 1, 0, p1", |_| 1),
    ]);
}

#[test]
fn divergent_lanes_meet_again() {
    check(&[
        (
            "mov.b32 r1, 0; mov.b32 r2, t; again: add.s32 r1, r1, r2; sub.s32 r2, r2, 1;
          setp.gt.s32 p0, r2, 0; @p0 bra again; shfl.sync.bfly.b32 r0, r1, 31, 31, -1",
            |t| (31 - t) * (32 - t) / 2,
        ),
        // One side of the branch lies after the place where the two sides meet.
        (
            "mov.b32 r1, t; setp.lt.u32 p0, t, 7; @p0 bra cold;
          meet: shfl.sync.bfly.b32 r0, r1, 1, 31, -1; bar.sync 0; bra.uni done;
          cold: mov.b32 r1, 99; bra meet; done: mov.b32 r1, 0",
            |t| if t ^ 1 < 7 { 99 } else { t ^ 1 },
        ),
        ("mov.b32 r0, 0; setp.ge.u32 p0, t, 4; @p0 exit; vote.sync.ballot.b32 r0, !p0, -1", |t| {
            if t < 4 { 15 } else { 0 }
        }),
    ]);
}

/// A lane's part of an 8x8 block whose element at (row, column) is 8 * row + column, transposed.
fn transposed(lane: u32) -> u32 {
    let low = 8 * (lane % 4 * 2) + lane / 4;
    (low + 8) << 16 | low
}

#[test]
fn matrix_moves() {
    let block = "mad.lo.u32 r1, t, 0x20002, 0x10000; mov.u32 r2, tile; mad.lo.u32 r2, t, 16, r2";
    let (store, load) = ("stmatrix.sync.aligned.m8n8", "ldmatrix.sync.aligned.m8n8");
    check(&[
        (&format!("{block}; movmatrix.sync.aligned.m8n8.trans.b16 r0, r1"), transposed),
        (
            &format!(
                "{block}; {store}.x2.trans.shared.b16 [r2], {{t, r1}};
            mov.u32 r3, tile; mad.lo.u32 r3, t, 4, r3; ld.shared.b32 r0, [r3+128]"
            ),
            transposed,
        ),
        (
            &format!(
                "{block};
                 {store}.x1.shared.b16 [r2], {{r1}}; {load}.x1.trans.shared.b16 {{r0}}, [r2]"
            ),
            transposed,
        ),
        (
            &format!(
                "{block};
                 st.shared.v4.b32 [r2], {{t, t, t, t}}; {load}.x4.shared.b16 {{r2, r3, r4, r0}}, [r2]"
            ),
            |t| 24 + t / 4,
        ),
    ]);
}

#[test]
fn products_round_once_to_f32_and_then_to_the_result() {
    let ones =
        "mov.b32 r1, 0x3c003c00; mov.b32 r2, 0x38383838; mov.b32 r3, 0x3f803f80; mov.b32 r4, 0";
    let case = |shape, types, operands| {
        format!("{ones}; mma.sync.aligned.m16n8{shape}.row.col.{types} {operands}")
    };
    check(&[
        (&case("k8", "f16.f16.f16.f16", "{r5, r0}, {r4, r1}, {r1}, {r4, r1}"), |_| 0x4880_4880),
        (&case("k16", "f16.f16.f16.f16", "{r0, r5}, {r1, r4, r1, r4}, {r1, r1}, {r1, r4}"), |_| {
            0x4c40_4c40
        }),
        (
            &case("k32", "f16.e4m3.e4m3.f16", "{r0, r5}, {r2, r4, r4, r4}, {r2, r4}, {r1, r4}"),
            |_| 0x4c40_4c40,
        ),
        // Added one by one, the ones would all be lost beside 2^24.
        (
            &case(
                "k8",
                "f32.bf16.bf16.f32",
                "{r0, r5, r6, r7}, {r3, r4}, {r3}, {0f4b800000, r4, r4, r4}",
            ),
            |_| 0x4b80_0004,
        ),
        // Lanes 0 to 3 hold column 0 of B, which meets the even elements of lanes 0, 4, 8...
        (
            &format!(
                "setp.lt.u32 p0, t, 4; selp.b32 r8, 0x3c00, 0, p0; {}",
                case("k8", "f16.f16.f16.f16", "{r0, r5}, {r1, r1}, {r8}, {r4, r4}")
            ),
            |t| if t % 4 == 0 { 0x4400 } else { 0 },
        ),
    ]);
}

#[test]
fn unwritten_state_is_not_a_number() {
    let snippets = [
        "mov.b32 r1, 5; add.s32 r0, r1, 1",
        "mov.b32 r0, r1",
        "ld.shared.b32 r0, [tile]; st.shared.b32 [tile], 0",
    ];
    let (results, _) = run(&snippets, 1, 2).unwrap();
    for result in &results[1..] {
        assert!(f32::from_bits(result[0]).is_nan() && f32::from_bits(result[64]).is_nan());
    }
}

#[test]
fn a_missing_barrier_shows_whichever_warp_writes() {
    for writer in [0, 63] {
        let right = |barrier| {
            let text = format!(
                "setp.eq.u32 p0, t, {writer};
                 @p0 st.shared.b32 [tile], 7; {barrier} ld.shared.b32 r0, [tile]"
            );
            run(&[&text], 64, 2).unwrap().0[0].iter().filter(|&&value| value == 7).count()
        };
        assert_eq!((right("bar.sync 0;"), right("")), (128, 96));
    }
}

#[test]
fn the_other_warps_run_at_a_fence() {
    let text = "setp.eq.u32 p0, t, 63; @p0 st.shared.b32 [tile], 7;
        fence.acq_rel.gpu; ld.shared.b32 r0, [tile]";
    assert_eq!(run(&[text], 64, 2).unwrap().0[0], [7; 128]);
}

#[test]
fn counts_are_per_warp_and_bytes_per_active_lane() {
    let text = "setp.lt.u32 p0, t, 3; @p0 ld.global.b64 d0, [data]; cvt.rn.f32.u32 r1, t;
        shfl.sync.idx.b32 r0, r1, 0, 31, -1; st.shared.b32 [tile], r0; bar.sync 0";
    let (_, counts) = run(&[text], 40, 1).unwrap();
    assert_eq!(Class::ALL.map(|class| counts.of(class)), [0, 2, 10, 6, 2, 2, 4, 2]);
    assert_eq!((counts.global_read_bytes, counts.global_written_bytes), (24, 160));
}

#[test]
fn moves_are_also_counted_apart() {
    let moves = |text| run(&[text], 40, 1).unwrap().1.moves;
    assert_eq!(moves("mov.b32 r0, t") - moves("add.u32 r0, t, 1"), 2);
}

#[test]
fn parameters_lie_at_their_alignment() {
    let text = ".version 8.0\n.target sm_75\n.address_size 64
        .visible .entry other() { /* } */ { ret; } }
        .visible .entry test(.param .u16 small, .param .align 8 .b8 block[12], .param .u32 last) {
            .reg .b32 %r<4>; .reg .b64 %out;
            ld.param.u16 %r0, [small]; ld.param.u64 %out, [block]; ld.param.u32 %r1, [block+8];
            ld.param.u32 %r2, [last]; mov.u32 %r3, %ntid.x;
            st.global.v4.b32 [%out], {%r0, %r1, %r2, %r3};
        }";
    assemble(text);
    let kernel = ptx::load(text, "test").unwrap();
    assert_eq!(kernel.argument_bytes(), 24);
    let mut memory = Memory::default();
    let out = memory.allocate(vec![0; 16]).unwrap();
    let arguments = [0x7777_0001, out, 3 << 32 | 2].map(u64::to_le_bytes).concat();
    kernel.run(&launch(4, 1, &arguments), &mut memory).unwrap();
    assert_eq!(memory.free(out).unwrap(), [1, 2, 3, 4].map(u32::to_le_bytes).concat());
}
