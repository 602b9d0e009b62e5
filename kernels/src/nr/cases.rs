//! Every kernel of the network, with the sizes, data and tolerances at which it is verified and
//! timed. `with_cases` takes the scalars' names, the test cases and the benchmark's case, which is
//! the kernel's size in a frame of 1920×1080.

use super::{bottleneck, ends, probes, swin, wide};
use tilekiln_dsl::Kernel;

/// The scalars of a kernel that runs on shifted windows.
const WINDOWS: [&str; 4] = ["height", "width", "shift_y", "shift_x"];

pub fn all() -> Vec<Kernel> {
    let one_head = swin::k_swin_1h_32_fp8()
        .with_cases(WINDOWS, &[[12, 4, 4, 0], [4, 12, 0, 4]], [576, 960, 0, 0])
        .with_tolerance(&["out"], 0.06, 1.0);
    [vec![one_head], ends(), swin(), wide(), bottleneck(), probes()].concat()
}

fn with_picture(kernel: Kernel) -> Kernel {
    kernel.with_synthetic(&["picture"], 0.5, 0.25)
}

fn ends() -> Vec<Kernel> {
    let first = ends::k_pre_block_1h_32_fp8()
        .with_cases(
            ["height", "width", "frame_height", "frame_width", "has_history"],
            &[[8, 16, 3, 13, 1], [16, 8, 9, 8, 0]],
            [1152, 1920, 1080, 1920, 1],
        )
        .with_tolerance(&["out", "pooled"], 0.06, 1.0);
    let last = ends::k_post_block_1h_32_fp8()
        .with_cases(
            ["height", "width", "frame_height", "frame_width", "shift_y", "shift_x", "has_history"],
            &[[8, 16, 7, 13, 4, 0, 1], [8, 8, 8, 5, 0, 4, 0]],
            [1152, 1920, 1080, 1920, 4, 4, 1],
        )
        .with_tolerance(&["result"], 0.007, 0.05);
    let any = ends::k_swin_var_32_true()
        .with_cases(
            [
                "is_first",
                "is_last",
                "height",
                "width",
                "frame_height",
                "frame_width",
                "shift_y",
                "shift_x",
                "has_history",
            ],
            &[
                [1, 0, 8, 16, 3, 13, 0, 0, 1],
                [0, 0, 12, 4, 0, 0, 4, 0, 0],
                [0, 1, 8, 8, 7, 5, 4, 4, 1],
            ],
            [1, 0, 1152, 1920, 1080, 1920, 0, 0, 1],
        )
        .with_tolerance(&["out", "pooled"], 0.06, 1.0)
        .with_tolerance(&["result"], 0.007, 0.05);
    [first, last, any].map(with_picture).into()
}

fn swin() -> Vec<Kernel> {
    let narrow = swin::k_swin_var_32_false().with_cases(
        ["height", "width", "shift_y", "shift_x", "pools"],
        &[[12, 4, 4, 0, 1], [4, 12, 0, 4, 0]],
        [576, 960, 0, 0, 0],
    );
    let wider = [64, 128, 256].map(|channels| {
        swin::k_swin_var(channels).named(format!("k_swin_var_{channels}_false")).with_cases(
            ["height", "width", "shift_y", "shift_x", "merges", "pools"],
            &[[4, 12, 0, 4, 0, 1], [12, 4, 4, 0, 1, 0]],
            [18432 / channels, 30720 / channels, 0, 0, 0, 0],
        )
    });
    let kernels = [narrow].into_iter().chain(wider);
    kernels.map(|kernel| kernel.with_tolerance(&["out", "next"], 0.06, 1.0)).collect()
}

fn wide() -> Vec<Kernel> {
    const IMAGE: [&str; 2] = ["height", "width"];
    // Errors grow where a kernel requantises between GEMMs.
    let chained = |kernel: Kernel| kernel.with_tolerance(&["out"], 0.06, 1.0);
    let single = |kernel: Kernel| kernel.with_tolerance(&["out"], 0.02, 0.75);
    vec![
        chained(wide::k_ffwd()).with_cases(["tokens"], &[[21]], [2160]),
        chained(wide::k_ffwd_inpview()).with_cases(IMAGE, &[[3, 7]], [36, 60]),
        chained(wide::k_ffwd2()).with_cases(["tokens"], &[[70]], [2160]),
        single(wide::k_conv_res()).with_cases(["tokens"], &[[21]], [2160]),
        single(wide::k_conv_res2()).with_cases(["tokens"], &[[70]], [2160]),
        single(wide::k_conv_res_views())
            .with_cases(IMAGE, &[[4, 12], [12, 4]], [36, 60])
            .with_tolerance(&["pooled"], 0.02, 1.0),
        chained(wide::k_qkv_attn()).with_cases(WINDOWS, &[[12, 4, 4, 0]], [36, 60, 0, 0]),
        chained(wide::k_qkv_attn2()).with_cases(WINDOWS, &[[4, 8, 4, 4]], [36, 60, 0, 0]),
        single(wide::k_final_head()).with_cases(["tokens"], &[[70]], [640]),
        single(wide::k_dec_upsample()).with_cases(
            ["height", "width", "sliced"],
            &[[12, 20, 0], [4, 4, 1]],
            [36, 60, 0],
        ),
    ]
}

fn bottleneck() -> Vec<Kernel> {
    let expand = |rows, columns| {
        bottleneck::expand(rows, columns)
            .with_cases(["tokens"], &[[rows + 3]], [640])
            .with_tolerance(&["out"], 0.02, 1.0)
    };
    let contract = |rows| {
        let tests = [[rows + 3, 256, 0], [5, 512, 1]];
        bottleneck::contract(rows)
            .with_cases(["tokens", "depth", "sliced"], &tests, [640, 4096, 0])
            .with_tolerance(&["out"], 0.02, 0.75)
    };
    let qkv = |rows| {
        bottleneck::qkv(rows)
            .with_cases(["tokens", "sliced"], &[[rows + 3, 0], [1, 1]], [640, 0])
            .with_tolerance(&["q", "k", "v"], 0.02, 0.75)
    };
    let attention = |rows: i32| {
        bottleneck::attention(rows)
            .with_cases(["tokens"], &[[rows.max(64) + 6], [4]], [640])
            .with_synthetic(&["q"], 0.0, 2.0)
            .with_synthetic(&["k"], 0.0, 0.3)
            .with_tolerance(&["out"], 0.06, 1.5)
    };
    vec![
        expand(16, 4096).named("k_expand"),
        expand(64, 128).named("k_expand2"),
        contract(16).named("k_conv_splitk"),
        contract(64).named("k_contract2"),
        qkv(16).named("k_qkv"),
        qkv(64).named("k_qkv2"),
        attention(16).named("k_attention"),
        attention(128).named("k_attention2"),
    ]
}

fn probes() -> Vec<Kernel> {
    vec![
        with_picture(probes::nr_features())
            .with_cases(
                ["height", "width", "frame_height", "frame_width", "has_history"],
                &[[8, 16, 3, 13, 1], [16, 8, 9, 8, 0]],
                [1152, 1920, 1080, 1920, 1],
            )
            .with_tolerance(&["features"], 0.001, 0.02),
        probes::nr_first_block()
            .with_cases(["height", "width"], &[[16, 8]], [128, 128])
            .with_tolerance(&["out", "pooled"], 0.06, 1.0),
        probes::nr_head()
            .with_cases(WINDOWS, &[[8, 16, 4, 0], [8, 8, 4, 4]], [128, 128, 4, 4])
            .with_tolerance(&["out"], 0.06, 0.5),
    ]
}
