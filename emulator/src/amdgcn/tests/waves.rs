use super::*;

#[test]
fn dpp() {
    let dpp = |family, pattern: &str, expected: fn(u32) -> u32| {
        lanes_give(family, &format!("v_mov_b32 v1, v0; v_mov_b32_dpp v1, v1 {pattern}"), expected);
    };
    dpp(Rdna3, "quad_perm:[1,2,3,0] row_mask:0xf bank_mask:0xf", |l| l / 4 * 4 + (l + 1) % 4);
    dpp(Rdna3, "row_shr:2 row_mask:0xf bank_mask:0xf", |l| if l % 16 < 2 { l } else { l - 2 });
    dpp(Rdna3, "row_shl:1 bound_ctrl:1", |l| if l % 16 == 15 { 0 } else { l + 1 });
    dpp(Rdna3, "row_ror:3", |l| l / 16 * 16 + (l + 13) % 16);
    dpp(Rdna3, "row_xmask:5 row_mask:0x2 bank_mask:0x8", |l| if l >= 28 { l ^ 5 } else { l });
    dpp(Rdna3, "row_share:9", |l| l / 16 * 16 + 9);
    dpp(Rdna3, "row_mirror", |l| l / 16 * 16 + 15 - l % 16);
    dpp(Rdna3, "dpp8:[7,0,1,2,3,4,5,6]", |l| l / 8 * 8 + (l + 7) % 8);
    dpp(Vega, "row_bcast:15 row_mask:0xa", |l| if l / 16 % 2 == 1 { l / 16 * 16 - 1 } else { l });
    dpp(Vega, "wave_shr:1", |l| l.saturating_sub(1));
    let masked = "v_mov_b32 v1, 7; s_mov_b32 exec_lo, 1; v_mov_b32_dpp v1, v0 row_xmask:3";
    lanes_give(Rdna3, masked, |_| 7);
    lanes_give(Rdna3, &format!("{masked} fi:1"), |l| if l == 0 { 3 } else { 7 });
}

#[test]
fn permutes() {
    let across = "s_mov_b32 s4, 0x76543201; v_permlanex16_b32 v1, v0, s4, 0xfedcba98";
    lanes_give(Rdna3, across, |l| l ^ 16 ^ u32::from(l % 16 < 2));
    lanes_give(Rdna3, "v_permlane16_b32 v1, v0, -1, -1", |l| l | 15);
    lanes_give(Vega, "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,16)", |l| l ^ 16);
    let masks = "ds_swizzle_b32 v1, v0 offset:swizzle(BITMASK_PERM,\"1p0ip\")";
    lanes_give(Rdna3, masks, |l| (l & 0b01011 | 16) ^ 2);
    for (family, lanes) in [(Rdna3, 32), (Cdna3, 64)] {
        let text = "v_lshlrev_b32 v2, 2, v0; ds_bpermute_b32 v1, v2, v0 offset:80";
        lanes_give(family, text, |l| (l + 20) % lanes);
        lanes_give(family, &text.replace("bp", "p"), |l| (l + lanes - 20) % lanes);
    }
    let text = "v_mov_b32 v1, 0; v_readlane_b32 s4, v0, 50; v_writelane_b32 v1, s4, 40";
    lanes_give(Vega, text, |l| if l == 40 { 50 } else { 0 });
}

#[test]
fn masks_and_branches() {
    let choice = "v_cmp_gt_u32_e32 vcc, 40, v0; s_and_saveexec_b64 s[4:5], vcc; v_mov_b32 v1, 1;
        s_xor_b64 exec, exec, s[4:5]; v_readfirstlane_b32 s6, v0; v_mov_b32 v1, s6";
    lanes_give(Vega, choice, |l| if l < 40 { 1 } else { 40 });
    let count = "v_mov_b32 v1, 0; v_add_nc_u32 v1, 2, v1; v_cmpx_lt_u32_e32 v1, v0;
        s_cbranch_execnz 65533";
    lanes_give(Rdna3, count, |l| l.next_multiple_of(2).max(2));
    let far = "s_getpc_b64 s[4:5]; s_sext_i32_i16 s5, s5; s_add_co_u32 s4, s4, 20;
        s_add_co_ci_u32 s5, s5, 0; s_setpc_b64 s[4:5]; s_trap 2";
    gives(Rdna4, far, &[3], 3);
}

/// With A[i][k] = 1 + i / 4 and B[k][j] = j, a product is 4 * (4 + i) * j.
#[test]
fn f16_accumulators() {
    let inputs = "v_and_b32 v2, 15, v0; v_cvt_f32_u32 v3, v2; v_cvt_pk_rtz_f16_f32 v20, v3, v3;
        v_fma_f32 v3, v3, 0x3e800000, 1.0; v_cvt_pk_rtz_f16_f32 v10, v3, v3; v_mov_b32 v1, 0x3c003c00;";
    let copies = (1..8).map(|at| format!("v_mov_b32 v1{at}, v10; v_mov_b32 v2{at}, v20;"));
    let inputs = inputs.to_owned() + &copies.collect::<String>();
    let entry = |i: u32, l: u32| crate::float::F16.encode((4 * (4 + i) * (l % 16) + 1).into());
    let rdna3 = "v_wmma_f16_16x16x16_f16 v[0:7], v[10:17], v[20:27], v[0:7] op_sel:[0,0,1]";
    lanes_give(Rdna3, &format!("{inputs}{rdna3}"), |l| entry(2 + l / 16, l) << 16 | 0x3c00);
    lanes_give(
        Rdna4,
        &format!("{inputs}v_wmma_f16_16x16x16_f16 v[0:3], v[10:13], v[20:23], v[0:3]"),
        |l| entry(l / 16 * 8 + 3, l) << 16 | entry(l / 16 * 8 + 2, l),
    );
    let cdna3 = "v_mfma_f32_16x16x16_f16 v[0:3], v[10:11], v[20:21], 1.0; v_cvt_f16_f32_e32 v1, v1";
    lanes_give(Cdna3, &format!("{inputs}{cdna3}"), |l| entry(l / 16 * 4 + 1, l));
}

#[test]
fn misused_matrix_instructions() {
    let step = "v_wmma_f32_16x16x16_f16 v[0:7], v[10:17], v[20:27], 0";
    fails(Rdna3, &format!("v_mov_b32 v23, v0; {step}"), "lanes 16 to 31 of B do not repeat");
    fails(Rdna3, &format!("s_mov_b32 exec_lo, 1; {step}"), "needs every lane");
}
