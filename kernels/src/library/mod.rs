//! Kernels for language models and their like. None is compiled until it is asked for.
//!
//! Each function takes types and widths, and gives a kernel for `tilekiln_driver::build_script`.
//! Weights are `[outputs, inputs]`, as PyTorch has them.

mod attention;
mod convolution;
mod linear;
mod quantise;
mod rows;
mod sampling;

pub use attention::{flash_attention, paged_attention, rope};
pub use convolution::convolution;
pub use linear::{
    Gguf, gemv, gemv_gguf, grouped_linear, linear, linear_gguf, linear_gptq, linear_mxfp4,
    linear_mxfp8, scaled_matmul,
};
pub use quantise::quantise;
pub use rows::{cumsum, dropout, embedding, layer_norm, rms_norm, softmax, swiglu};
pub use sampling::sample;

use tilekiln_dsl::{BF16, E4M3, F16, F32, I8, I32, Kernel};

/// Those that the `tilekiln` program knows by name, with the widths of a model of 7 billion weights.
pub fn all() -> Vec<Kernel> {
    let (width, heads, kv_heads, head_width) = (4096, 32, 8, 128);
    let mut kernels = vec![
        softmax::<F16>(width).named("softmax"),
        rms_norm::<F16, F16, F16>(width, 1e-5).named("rms_norm"),
        layer_norm::<F16>(width, 1e-5).named("layer_norm"),
        cumsum::<F32>(width).named("cumsum"),
        dropout::<F16>().named("dropout"),
        embedding::<BF16, F16>(width).named("embedding"),
        swiglu::<F16>(14336).named("swiglu"),
        rope::<F16>(heads, kv_heads, head_width, 10_000.0).named("rope"),
        flash_attention::<F16>(heads, kv_heads, head_width).named("flash_attention"),
        paged_attention::<F16>(heads, kv_heads, head_width, 16).named("paged_attention"),
        gemv::<F16, F16, F16>(width, false).named("gemv"),
        linear::<F16, F16, F16>(width, false).named("linear"),
        linear_gptq(width, 128).named("linear_gptq"),
        linear_mxfp4::<BF16>(width).named("linear_mxfp4"),
        linear_mxfp8::<BF16>(width).named("linear_mxfp8"),
        grouped_linear::<F16>(width, 64).named("grouped_linear"),
        scaled_matmul::<E4M3, F32, F16>().named("scaled_matmul_e4m3_f16"),
        scaled_matmul::<E4M3, F32, BF16>().named("scaled_matmul_e4m3_bf16"),
        scaled_matmul::<E4M3, F32, F32>().named("scaled_matmul_e4m3_f32"),
        scaled_matmul::<I8, I32, F16>().named("scaled_matmul_i8_f16"),
        convolution::<F16>(3, 1, 256, 256).named("convolution"),
        sample(64).named("sample"),
    ];
    for format in [Gguf::Q4_0, Gguf::Q8_0] {
        kernels.extend([
            gemv_gguf::<F16, F16>(format, width, false).named(format!("gemv_{format}")),
            linear_gguf::<F16, F16>(format, width, false).named(format!("linear_{format}")),
            quantise::<BF16>(format).named(format!("quantise_{format}")),
        ]);
    }
    kernels
}
