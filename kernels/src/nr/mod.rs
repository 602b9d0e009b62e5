//! The kernels of the Neural Rendering network. `docs/nr-kernels.md` describes them.
//!
//! A token is a row of a tile and a channel is a column. Activations between kernels are row-major
//! E4M3. Every rounding is the one that `tests/oracle/nr_oracle.py` makes, and weights have that
//! program's names.

mod block;
mod bottleneck;
mod ends;
mod formulas;
mod levels;
mod linear;
mod swin;
mod wide;
mod window;

use tilekiln_dsl::Kernel;

/// Every kernel of the network.
pub fn all() -> Vec<Kernel> {
    let swin_var =
        |channels| swin::k_swin_var(channels).named(format!("k_swin_var_{channels}_false"));
    vec![
        swin::k_swin_1h_32_fp8(),
        ends::k_pre_block_1h_32_fp8(),
        ends::k_post_block_1h_32_fp8(),
        ends::k_swin_var_32_true(),
        swin::k_swin_var_32_false(),
        swin_var(64),
        swin_var(128),
        swin_var(256),
        wide::k_ffwd(),
        wide::k_ffwd_inpview(),
        wide::k_ffwd2(),
        wide::k_conv_res(),
        wide::k_conv_res2(),
        wide::k_conv_res_views(),
        wide::k_qkv_attn(),
        wide::k_qkv_attn2(),
        wide::k_final_head(),
        wide::k_dec_upsample(),
        bottleneck::expand(16, 4096).named("k_expand"),
        bottleneck::expand(64, 128).named("k_expand2"),
        bottleneck::contract(16).named("k_conv_splitk"),
        bottleneck::contract(64).named("k_contract2"),
        bottleneck::qkv(16).named("k_qkv"),
        bottleneck::qkv(64).named("k_qkv2"),
        bottleneck::attention(16).named("k_attention"),
        bottleneck::attention(128).named("k_attention2"),
    ]
}
