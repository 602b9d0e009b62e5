//! The kernels around the network, with the sizes, data and tolerances at which each is verified
//! and timed. `with_cases` takes the scalars' names, the test cases and the benchmark's case.

use super::{flags, history, picture, repack};
use tilekiln_dsl::Kernel;

pub fn all() -> Vec<Kernel> {
    [pictures(), vec![reproject(), repack()], flags()].concat()
}

fn pictures() -> Vec<Kernel> {
    let with_source = |kernel: Kernel| {
        kernel.with_synthetic(&["source"], 1e9, 4e7).with_synthetic(&["exposure"], 1.5, 0.25)
    };
    let import = with_source(picture::k_import())
        .with_cases(
            ["height", "width", "pitch", "format", "rows", "columns", "mode"],
            &[
                [3, 130, 133, 1, 8, 272, 0],
                [2, 9, 18, 0, 3, 16, 1],
                [2, 9, 9, 2, 3, 16, 1],
                [1, 9, 9, 3, 3, 16, 0],
                [2, 9, 9, 4, 3, 16, 0],
                [2, 9, 37, 5, 3, 16, 1],
                [2, 9, 9, 6, 3, 16, 0],
            ],
            [90, 960, 960, 1, 96, 960, 0],
        )
        .with_tolerance(&["picture"], 1e-4, 1e-3);
    let export = with_source(picture::k_export())
        .with_cases(
            ["height", "width", "columns", "pitch", "format", "in_pitch", "in_format", "mode"],
            &[
                [2, 260, 272, 260, 1, 260, 1, 0],
                [2, 9, 16, 18, 0, 36, 5, 2],
                [2, 9, 16, 9, 2, 9, 2, 1],
                [2, 9, 16, 9, 3, 9, 3, 0],
                [2, 9, 16, 9, 4, 9, 4, 1],
                [2, 9, 16, 36, 5, 9, 1, 3],
                [2, 9, 16, 9, 6, 9, 6, 0],
            ],
            [90, 960, 960, 960, 1, 960, 1, 0],
        )
        .with_synthetic(&["result"], 0.5, 0.3)
        .with_synthetic(&["picture"], 0.5, 0.25)
        // An approximate power may move a channel by one step, which is up to 2^22 in its word.
        .with_tolerance(&["destination"], 0.0005, 0.003);
    let mean = picture::k_mean()
        .with_cases(["height", "width", "columns"], &[[5, 300, 304], [1, 1, 16]], [540, 960, 960])
        .with_synthetic(&["picture"], 0.5, 0.25)
        .with_tolerance(&["means"], 1e-5, 1e-5);
    vec![import, export, mean]
}

fn reproject() -> Kernel {
    history::k_reproject()
        .with_cases(
            ["height", "width", "motion_height", "motion_width"],
            &[[9, 260, 4, 111], [7, 6, 1, 1]],
            [270, 480, 135, 240],
        )
        .with_synthetic(&["previous"], 0.5, 0.25)
        .with_synthetic(&["has_previous"], 1.0, 0.0)
        .with_synthetic(&["motion_scale"], 1.5, 0.25)
        .with_tolerance(&["history"], 1e-5, 1e-4)
}

fn repack() -> Kernel {
    repack::k_repack()
        .with_cases(["height", "width", "to_tokens"], &[[5, 6, 1], [2, 7, 0]], [20, 32, 1])
        .with_tolerance(&["destination"], 0.0, 0.0)
}

fn flags() -> Vec<Kernel> {
    let wait = flags::k_flag_wait()
        .with_cases(["target", "max_spins"], &[[5, 3000], [6, 1030], [0, 0]], [5, 1])
        .with_synthetic(&["flag"], 5.0, 0.0)
        .with_tolerance(&["flag", "outcome"], 0.0, 0.0);
    let set = flags::k_flag_set().with_cases(["value"], &[[4_000_000_000u32]], [1]).with_tolerance(
        &["flag"],
        0.0,
        0.0,
    );
    let probe = flags::k_align_probe()
        .with_cases::<i32, 0>([], &[[]], [])
        .with_synthetic(&["bytes"], 128.0, 60.0)
        .with_tolerance(&["bytes", "seen"], 0.0, 0.0);
    vec![wait, set, probe]
}
