//! The built-in kernels in the tile interpreter, against their formulas.

#[path = "../../dsl/tests/dsl/harness.rs"]
mod harness;

use harness::{assert_close, built, eighths, product, run};
use tilekiln_dsl::Kernel;
use tilekiln_ir::Element::{self, E4M3, F16};

fn kernel(name: &str) -> Kernel {
    tilekiln_kernels::all().into_iter().find(|kernel| kernel.name() == name).unwrap()
}

fn rounded(element: Element, value: f64) -> f64 {
    element.decode(element.encode(value))
}

#[test]
fn every_kernel_has_cases_and_tolerances() {
    for kernel in tilekiln_kernels::all() {
        let signature = built(&kernel).signature;
        assert!(signature.bench_case.is_some() && !signature.summary.is_empty(), "{kernel:?}");
        assert!(
            signature.tensors.iter().all(|t| t.writable == t.tolerance.is_some()),
            "{kernel:?}"
        );
    }
}

#[test]
fn matmuls_are_exact_on_small_numbers() {
    for name in ["matmul_f16", "matmul_e4m3"] {
        for size in [[133, 70, 137], [1, 1, 1], [3, 0, 2], [0, 4, 4]] {
            let data = run(&kernel(name), &size.map(|extent| extent as f64), eighths);
            let wanted = product(&data["a"], &data["b"], size).into_iter().map(|c| rounded(F16, c));
            assert_eq!(data["c"], wanted.collect::<Vec<_>>(), "{name} {size:?}");
        }
    }
}

/// Adds `a × b` to `sums`.
fn add_product(sums: &mut [f64], a: &[f64], b: &[f64], [k, n]: [usize; 2]) {
    let products = product(a, b, [sums.len() / n, k, n]);
    sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
}

#[test]
fn mlps_round_where_they_say() {
    for width in [64, 256] {
        let data = run(&kernel(&format!("mlp_{width}")), &[67.0], eighths);
        let mut hidden = data["bias"].repeat(67);
        add_product(&mut hidden, &data["x"], &data["up"], [width, 4 * width]);
        hidden.iter_mut().for_each(|unit| *unit = rounded(E4M3, unit.max(0.0)));
        let mut sums = data["x"].clone();
        add_product(&mut sums, &hidden, &data["down"], [4 * width, width]);
        assert_eq!(data["out"], sums.into_iter().map(|sum| rounded(E4M3, sum)).collect::<Vec<_>>());
    }
}

#[test]
fn attention_matches_a_whole_softmax() {
    for [heads, queries, keys] in [[2, 67, 131], [1, 1, 1], [1, 3, 0]] {
        let scalars = [heads, queries, keys].map(|extent| extent as f64);
        let data = run(&kernel("attention"), &scalars, |name, at| 2.0 * eighths(name, at));
        let mut wanted = Vec::new();
        for (row, query) in data["q"].chunks(64).enumerate() {
            let [k, v] =
                ["k", "v"].map(|name| &data[name][row / queries * keys * 64..][..keys * 64]);
            let powers: Vec<_> =
                product(k, query, [keys, 64, 1]).iter().map(|s| (s / 8.0).exp()).collect();
            let shares: Vec<_> = powers.iter().map(|p| p / powers.iter().sum::<f64>()).collect();
            wanted.extend(product(&shares, v, [1, keys, 64]));
        }
        assert_close(&data["out"], &wanted, 2e-3);
    }
}

/// The published offsets of the first matrices, and the image's size.
#[test]
fn weight_images_have_the_published_offsets() {
    for (kernel, offsets, bytes) in [
        (kernel("dec1"), [24_576, 25_088, 25_216, 62_080, 62_336, 66_496, 95_744], 96_800),
        (kernel("dec4"), [102_400, 103_680, 104_000, 325_184, 325_824, 336_128, 532_224], 534_816),
    ] {
        let signature = built(&kernel).signature;
        let found =
            ["b_expand", "g_attn", "w_qk", "b_attn", "w_up", "b_mlp", "w_head"].map(|name| {
                let weight = signature.weights.iter().find(|weight| weight.name == name).unwrap();
                weight.image.as_ref().unwrap().offsets_bytes[0]
            });
        assert_eq!((found, signature.weight_image_bytes), (offsets, Some(bytes)));
    }
}

#[test]
fn one_changed_constant_changes_one_line() {
    let text = |edit: &str| {
        let descriptor = format!(
            "version = 1\nextends = 'layers/dec1.toml'\ndefaults.clamped_cubic_activation.{edit}"
        );
        built(&Kernel::from_descriptor("dec1.toml", descriptor)).to_string()
    };
    let (before, after) = (text("a = 0.412109375"), text("a = 0.25"));
    assert_eq!(before.lines().zip(after.lines()).filter(|(a, b)| a != b).count(), 1);
}

/// Both forms of block 0 keep their features in registers, so a replay runs `nr_first_block`.
#[test]
fn block_0_is_the_probes_one_after_the_other() {
    let (height, width, frame) = (16.0, 8.0, [9.0, 7.0]);
    let sizes = [1.0, height, width, frame[0], frame[1]];
    let features = &run(&kernel("nr_features"), &sizes, eighths)["features"];
    let given = |name: &str, at| if name == "features" { features[at] } else { eighths(name, at) };
    let wanted = run(&kernel("nr_first_block"), &[height, width], given);
    assert!(wanted["out"].iter().any(|&value| value.abs() > 0.1));
    let as_first = [&[0.0, 0.0, 1.0, 0.0], &sizes[..]].concat();
    for (name, scalars) in
        [("k_pre_block_1h_32_fp8", &sizes[..]), ("k_swin_var_32_true", &as_first)]
    {
        let found = run(&kernel(name), scalars, eighths);
        assert_eq!(
            [&found["out"], &found["pooled"]],
            [&wanted["out"], &wanted["pooled"]],
            "{name}"
        );
    }
}
