use super::super::arithmetic::{narrow, widen};
use super::*;
use crate::float::F16;

#[test]
fn quick_f16_conversions_agree_with_the_definition() {
    for code in (0..=0xffff).filter(|&code| !F16.decode(code).is_nan()) {
        assert_eq!(bits(widen(code)), bits(F16.decode(code)));
        let middle = if code & 0x7fff == 0x7bff {
            65520f32.copysign(widen(code))
        } else {
            widen(code).midpoint(widen(code + 1))
        };
        for value in [widen(code), middle, middle.next_up(), middle.next_down()] {
            assert!(value.is_nan() || narrow(value, false) == F16.encode(value.into()), "{value}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn integers() {
    gives(Rdna3, "v_perm_b32 v1, v1, v2, 0x0c090702", &[0x1122_3344, 0x8866_7755], 0x00ff_1166);
    gives(Rdna3, "v_alignbit_b32 v1, v1, v2, 8", &[0x1122_3344, 0x5566_7788], 0x4455_6677);
    gives(Rdna3, "v_bfe_i32 v1, v1, 4, 8", &[0xf80], -8i32 as u32);
    gives(Rdna3, "v_bfe_i32 v1, v1, 4, 0", &[!0], 0);
    gives(Rdna3, "v_bfi_b32 v1, 0xff, v1, v2", &[0x1234, 0x5678], 0x5634);
    gives(Rdna3, "v_mad_i32_i24 v1, v1, 3, 1", &[0x7fff_fffe], -5i32 as u32);
    gives(Rdna3, "v_med3_i32 v1, v1, -3, 5", &[-9i32 as u32], -3i32 as u32);
    gives(Rdna3, "v_maxmin_u32 v1, v1, 7, 5", &[1], 5);
    gives(Rdna3, "v_sub_nc_u32_e64 v1, v1, 9 clamp", &[4], 0);
    gives(Rdna3, "v_cls_i32_e32 v1, v1", &[0xffff_0000], 16);
    gives(Rdna4, "v_mad_co_u64_u32 v[0:1], null, v1, v2, -1", &[1 << 31, 8], 3);
    gives(Rdna4, "v_add_co_u32 v2, s4, v1, 1; v_add_co_ci_u32_e64 v1, null, 5, 0, s4", &[!0], 6);
    gives(Rdna3, "v_dual_mov_b32 v2, v1 :: v_dual_add_nc_u32 v1, 1, v2", &[10, 20], 21);
    gives(Rdna3, "v_sat_pk_u8_i16_e32 v1.h, v1", &[0x0123_ff00], 0xff00_ff00);
    gives(Rdna3, "v_swap_b16 v1.l, v1.h", &[0x1111_2222], 0x2222_1111);
    gives(Rdna3, "v_pk_sub_i16 v1, v1, v2 clamp", &[0x8001_0005, 0x0009_0007], 0x8000_fffe);
    gives(Rdna3, "v_pk_lshrrev_b16 v1, 4, v1 op_sel_hi:[0,1]", &[0x1230_4560], 0x0123_0456);
    gives(Vega, "s_mov_b32 s4, 2; s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32_e32 v1, v1; s_set_gpr_idx_off", &[1, 2, 3], 3);
    gives(Rdna2, "s_mov_b32 m0, 1; v_movreld_b32_e32 v0, v2", &[1, 2], 2);
    gives(Cdna3, "v_accvgpr_write_b32 a2, v2; v_mov_b32 v2, 0; v_accvgpr_read_b32 v1, a2", &[1, 2], 2);
    lanes_give(Vega, "v_mbcnt_lo_u32_b32 v1, -1, 0; v_mbcnt_hi_u32_b32 v1, -1, v1", |lane| lane);
}

#[test]
#[rustfmt::skip]
fn scalars() {
    let scalar = |text: &str, expected| gives(Rdna4, &format!("{text}; v_mov_b32 v1, s5"), &[], expected);
    scalar("s_movk_i32 s5, 0xfff0; s_addk_co_i32 s5, 0x8000", -0x8010i32 as u32);
    scalar("s_add_co_u32 s4, -1, 2; s_add_co_ci_u32 s5, 7, 0", 8);
    scalar("s_bfe_i32 s5, 0xf80, 0x80004", -8i32 as u32);
    scalar("s_mov_b64 s[4:5], 0xfffffff0", 0);
    scalar("s_cls_i32_i64 s5, -4", 62);
    scalar("s_mul_u64 s[4:5], 0x80000000, 6", 3);
    scalar("s_cmp_lt_i32 -1, 0; s_cselect_b32 s5, 1, 2", 1);
    scalar("s_cmp_lt_u32 -1, 0; s_cselect_b32 s5, 1, 2", 2);
    scalar("s_mov_b32 s5, 0; s_bitset1_b32 s5, 4; s_bitcmp1_b32 s5, 4; s_cmov_b32 s5, 9", 9);
    scalar("s_mov_b32 exec_lo, 0; s_cvt_f32_u32 s5, 3; s_fmac_f32 s5, 2.0, 4.0; s_mov_b32 exec_lo, -1", bits(11.0));
    scalar("s_cmp_nge_f16 0x7e00, 1.0; s_cselect_b32 s5, 1, 2", 1);
    scalar("v_s_rcp_f32 s5, -|4.0|", bits(-0.25));
}

#[test]
#[rustfmt::skip]
fn floats() {
    gives(Rdna3, "v_fma_f32 v1, -|v1|, v2, 1.0 mul:2", &[bits(-3.0), bits(5.0)], bits(-28.0));
    gives(Rdna3, "v_fmamk_f32 v1, v1, 0x40400000, v2", &[bits(2.0), bits(5.0)], bits(11.0));
    gives(Rdna3, "v_max_f32_e64 v1, v1, v1 clamp", &[POISON], 0);
    gives(Rdna3, "v_min_f32_e32 v1, 0, v1", &[bits(-0.0)], bits(-0.0));
    gives(Rdna3, "v_med3_f32 v1, v1, -1.0, 1.0", &[POISON], bits(-1.0));
    gives(Rdna3, "v_add_f32_e32 v1, v1, v1", &[1], 2);
    gives(Rdna3, "s_denorm_mode 12; v_add_f32_e32 v1, v1, v1", &[1], 0);
    gives(Rdna3, "v_sqrt_f32_e32 v1, v1", &[1], 0);
    gives(Rdna3, "v_cos_f32_e32 v1, 0.5", &[], bits(-1.0));
    gives(Rdna3, "v_frexp_exp_i32_f32_e32 v1, v1", &[1], -148i32 as u32);
    gives(Rdna3, "v_cvt_i32_f32_e32 v1, v1", &[bits(-1e20)], 1 << 31);
    gives(Rdna3, "v_cmp_class_f16_e64 s4, v1.l, 16; v_cndmask_b32_e64 v1, 0, 1, s4", &[0x8001], 1);
    gives(Cdna3, "v_pk_add_f32 v[0:1], v[2:3], v[2:3] op_sel_hi:[0,1] neg_hi:[0,1]", &[0, bits(5.0), bits(2.0)], bits(3.0));
}

#[test]
#[rustfmt::skip]
fn halves() {
    // 45 * 91 is 4095: a tie, which the tiny addend breaks downward.
    gives(Rdna3, "v_fma_f16 v1.h, v2.l, v2.h, v3.l", &[0x1234, 0x51a0_55b0, 0x8001], 0x6bff_1234);
    gives(Rdna3, "v_fma_mixhi_f16 v1, v2, v2, v3 op_sel:[0,1,0] op_sel_hi:[1,1,1]", &[0x1234, 0x51a0_55b0, 0x8001], 0x6c00_1234);
    gives(Rdna3, "v_fma_mix_f32 v1, v1, 2.0, -v2 op_sel:[1,0,0] op_sel_hi:[1,1,0]", &[0x4200_0000, bits(1.0)], bits(5.0));
    gives(Rdna3, "v_pk_mul_f16 v1, v1, 2.0 op_sel:[1,0] op_sel_hi:[0,0] neg_lo:[1,0]", &[0x3c00_4200], 0x4600_c000);
    gives(Rdna3, "v_pk_add_f16 v1, v1, 1.0", &[0x3c00_3c00], 0x3c00_4000);
    gives(Rdna3, "v_pk_fmac_f16 v1, v2, v2", &[0x3c00_4000, 0x4000_4200], 0x4500_4980);
    gives(Rdna3, "v_pack_b32_f16 v1, -v1.h, 1.0", &[0x4000_0000], 0x3c00_c000);
    gives(Rdna2, "v_add_f16_e32 v1, 1.0, v1", &[0x1234_3c00], 0x1234_4000);
    gives(Vega, "v_add_f16_e32 v1, 1.0, v1", &[0x1234_3c00], 0x4000);
    gives(Vega, "v_fma_f16 v1, v1, v1, v1 op_sel:[0,0,0,1]", &[0x1234_3c00], 0x4000_3c00);
    gives(Vega, "v_add_f16_sdwa v1, v2, v2 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1 src1_sel:DWORD", &[7, 0x3c00_4000], 0x4200_0007);
    gives(Vega, "v_add_u32_sdwa v1, sext(v1), v1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:BYTE_1", &[0xff00], 254);
    gives(Rdna3, "v_cvt_f16_f32_e32 v1.l, v2", &[0, bits(1e6)], 0x7c00);
    gives(Rdna3, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1; v_cvt_f16_f32_e32 v1.l, v2", &[0, bits(1e6)], 0x7bff);
}

#[test]
#[rustfmt::skip]
fn fp8() {
    gives(Rdna4, "v_cvt_pk_fp8_f32 v1.h, v2, v3 op_sel:[0,0,1]", &[0x1234, bits(466.0), bits(-464.0)], 0xfe7f_1234);
    gives(Rdna4, "v_cvt_pk_fp8_f32 v1.l, v2, v3", &[0, bits(1.0625), bits(1.062_500_1)], 0x3938);
    gives(Rdna4, "v_cvt_f32_fp8_e64 v1, v1 byte_sel:2", &[0x007e_0038], bits(448.0));
    gives(Rdna4, "v_cvt_pk_f32_fp8_e32 v[0:1], v1.h", &[0x8138_0000], bits(-1.0 / 512.0));
    fails(Cdna3, "v_cvt_f32_fp8_e32 v1, v1", "unknown instructions: v_cvt_f32_fp8");
}
