use super::*;
use crate::Class;

#[test]
#[rustfmt::skip]
fn loads_and_stores() {
    let pairs = "v_mov_b32 v0, 8; ds_store_2addr_stride64_b32 v0, v1, v2 offset1:2; ds_read2_b32 v[0:1], v0 offset1:128";
    gives(Rdna3, pairs, &[5, 6], 6);
    gives(Rdna3, "ds_store_b16_d16_hi v3, v2 offset:2; ds_load_i8_d16_hi v1, v3 offset:3", &[0x1234, 0x8000_0000, 0], 0xff80_1234);
    gives(Vega, "global_store_dword v3, v2, s[100:101]; global_load_ubyte_d16 v1, v3, s[100:101] offset:1", &[!0, 0x8100, 0], 0xffff_0081);
    gives(Rdna3, "s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v4, s5; flat_store_b32 v[3:4], v2; ds_load_b32 v1, v3", &[0, 9, 16], 9);
    // The image of a test counts up from zero.
    gives(Rdna4, "s_getpc_b64 s[4:5]; s_load_b32 s4, s[4:5], -0x8; v_mov_b32 v1, s4", &[], 0x1312_1110);
    lanes_give(Rdna4, "s_mov_b32 s4, 8; scratch_store_b32 off, v0, s4 offset:4; v_mov_b32 v2, 12; scratch_load_b32 v1, v2, off", |l| l);
    let buffer = "s_mov_b64 s[4:5], s[100:101]; s_mov_b32 s6, 16; global_store_b32 v100, v0, s[100:101]";
    lanes_give(Rdna3, &format!("{buffer}; buffer_load_b32 v1, v100, s[4:7], 4 offen"), |l| if l < 4 { l + 1 } else { 0 });
}

#[test]
#[rustfmt::skip]
fn atomics() {
    lanes_give(Rdna4, "v_mov_b32 v2, 0; global_atomic_max_u32 v1, v2, v0, s[100:101] th:TH_ATOMIC_RETURN", |l| l.saturating_sub(1));
    lanes_give(Vega, "v_mov_b32 v2, 0; global_atomic_add v1, v2, v0, s[100:101] glc", |l| (0..l).sum());
    lanes_give(Cdna3, "v_mov_b32 v2, 0; v_mov_b32 v3, 1.0; global_atomic_add_f32 v1, v2, v3, s[100:101] sc0", |l| bits(l as f32));
    let swap = "v_mov_b32 v2, 0; v_add_nc_u32 v4, 7, v0; v_mov_b32 v5, 0";
    lanes_give(Rdna3, &format!("{swap}; global_atomic_cmpswap_b32 v1, v2, v[4:5], s[100:101] glc"), |l| 7 * l.min(1));
    lanes_give(Rdna3, &format!("{swap}; ds_store_b32 v2, v2; ds_cmpstore_rtn_b32 v1, v2, v4, v5"), |l| 7 * l.min(1));
    lanes_give(Vega, &format!("{swap}; ds_write_b32 v2, v2; ds_cmpst_rtn_b32 v1, v2, v5, v4"), |l| 7 * l.min(1));
}

#[test]
fn a_missing_barrier_shows_in_either_direction() {
    let exchange = |barrier: &str| {
        let text = format!(
            "v_lshlrev_b32 v2, 2, v0; ds_store_b32 v2, v0; {barrier};
             v_xor_b32 v2, 0x80, v2; ds_load_b32 v1, v2"
        );
        let (values, _) = launch(Rdna4, 2, 64, &text).unwrap();
        [0, 32, 64, 96].map(|lane| values[lane])
    };
    assert_eq!(exchange("s_barrier_signal -1; s_barrier_wait 0xffff"), [32, 0, 32, 0]);
    assert_eq!(exchange("s_nop 0"), [POISON, 0, 32, POISON]);
}

#[test]
fn counts_by_class() {
    let text = "v_cvt_f32_u32_e32 v1, v0; ds_store_b32 v100, v1; s_waitcnt lgkmcnt(0);
        v_mov_b32_dpp v1, v1 row_mirror; global_load_b64 v[2:3], v100, s[100:101]";
    let (_, counts) = launch(Rdna3, 1, 40, text).unwrap();
    assert_eq!(Class::ALL.map(|class| counts.of(class) / 2), [0, 1, 1, 6, 1, 1, 2, 1]);
    assert_eq!((counts.global_read_bytes, counts.global_written_bytes), (40 * 8, 40 * 4));
}

#[test]
#[rustfmt::skip]
fn errors_name_their_cause() {
    fails(Rdna3, "v_lerp_u8 v1, v1, v1, v1; s_wqm_b32 s4, s4; v_lerp_u8 v2, v1, v1, v1", "unknown instructions: s_wqm_b32, v_lerp_u8");
    fails(Rdna3, "ds_load_b32 v1, v0 gds", "at +0x14, `ds_load_b32 v1, v0 gds`: unknown modifier gds");
    fails(Rdna3, "v_mul_u32_u24_e64 v1, v0, v0 clamp", "unknown modifier clamp");
    fails(Rdna3, "v_mov_b32 v1, src_execz", "unknown operand src_execz");
    fails(Rdna3, "ds_load_b32 v1, v100 offset:900", "lane 31: 4 bytes at offset 0x400 are outside the 1024 bytes of shared");
    fails(Rdna3, "scratch_load_b32 v1, v100, off", "lane 16: 4 bytes at offset 0x40 are outside the 64 bytes of scratch");
    fails(Rdna3, "global_store_b32 v100, v0, s[100:101] offset:-4", "not inside any allocation");
    fails(Rdna3, "s_load_b32 s4, s[0:1], 0x100", "bytes of the arguments");
    fails(Rdna3, "s_branch 65535", "still looping");
    fails(Rdna3, "s_branch 100", "no instruction of this kernel");
    fails(Rdna3, "s_round_mode 0x3", "only rounding to nearest");
    assert!(launch(Rdna3, 1, 512, "s_nop 0").unwrap_err().0.contains("allows 1 to 256"));
}
