//! The examples of the documentation.

use crate::harness::{assert_close, eighths, product, run};
use tilekiln_dsl::*;

/// out = scale * x + y
#[kernel]
pub fn scaled_sum(
    scale: Tile<F32>,
    #[shape(n)] x: &Tensor<F32>,
    #[shape(n)] y: &Tensor<F32>,
    #[shape(n)] out: &mut Tensor<F32>,
) {
    let part = grid(tiles(n, 256));
    out.store(part, scale * x.load(part) + y.load(part));
}

#[kernel]
pub fn matmul(
    #[shape(m, k)] a: &Tensor<F16>,
    #[shape(k, n)] b: &Tensor<F16>,
    #[shape(m, n)] c: &mut Tensor<F16>,
) {
    let rows = grid(tiles(m, 128));
    let columns = grid(tiles(n, 128));
    let mut acc = zeros::<F32>([128, 128]);
    for inner in tiles(k, 32) {
        acc = gemm(a.load((rows, inner)), b.load((inner, columns)), acc);
    }
    c.store((rows, columns), acc.to::<F16>());
}

fn swish(x: Tile<F32>, slope: f64) -> Tile<F32> {
    x * sigmoid(x * slope)
}

/// out = silu(x × w + bias)
#[kernel]
#[test_case(tokens = 70, inputs = 45)]
pub fn dense<E: Float>(
    #[constant] width: i32,
    #[shape(tokens, inputs)] x: &Tensor<E>,
    #[shape(inputs, width)] w: &Tensor<E>,
    #[shape(width)] bias: &Weights<F32>,
    #[shape(tokens, width)] out: &mut Tensor<F16>,
) {
    let rows = grid(tiles(tokens, 64));
    let mut sum = bias.load(..).broadcast([64, width]);
    for inner in tiles(inputs, 32) {
        sum = gemm(x.load((rows, inner)), w.load((inner, ..)), sum);
    }
    out.store((rows, ..), swish(sum, 1.0).to::<F16>());
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

const DESCRIPTORS: &str = include_str!("../../../docs/descriptors.md");

#[test]
fn scaled_sum_covers_a_ragged_vector() {
    let data = run(&scaled_sum(), &[3.0, 300.0], eighths);
    let wanted: Vec<_> = data["x"].iter().zip(&data["y"]).map(|(x, y)| 3.0 * x + y).collect();
    assert_eq!(data["out"], wanted);
}

#[test]
fn the_readmes_product_is_right() {
    let data = run(&matmul(), &[130.0, 45.0, 7.0], eighths);
    assert_eq!(data["c"], product(&data["a"], &data["b"], [130, 45, 7]));
}

fn biased(sums: Vec<f64>, bias: &[f64], activation: fn(f64) -> f64) -> Vec<f64> {
    sums.iter().zip(bias.iter().cycle()).map(|(sum, bias)| activation(sum + bias)).collect()
}

fn exact_silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

#[test]
fn dense_is_named_after_its_instance_and_matches_the_formula() {
    assert_eq!(dense::<E4M3>(24).name(), "dense_e4m3_24");
    let data = run(&dense::<E4M3>(24), &[70.0, 45.0], eighths);
    let wanted = biased(product(&data["x"], &data["w"], [70, 45, 24]), &data["bias"], exact_silu);
    assert_close(&data["out"], &wanted, 0.01);
}

#[test]
fn the_descriptors_of_the_page_match_their_formulas() {
    let [base, sibling, _] = blocks(DESCRIPTORS, "toml")[..] else { panic!("not three examples") };
    let folder = tempfile::tempdir().unwrap();
    let activations = [exact_silu, |x: f64| x.max(0.0)];
    let files = [("feed_forward.toml", base, 72), ("narrow.toml", sibling, 24)];
    for ((name, text, width), activation) in files.into_iter().zip(activations) {
        std::fs::write(folder.path().join(name), text).unwrap();
        let kernel = Kernel::from_descriptor_file(folder.path().join(name));
        let data = run(&kernel, &[70.0], |name, at| eighths(name, at) / 2.0);
        let sums = product(&data["x"], &data["up"], [70, width, 4 * width]);
        let hidden = biased(sums, &data["bias"], activation);
        let change = product(&hidden, &data["down"], [70, 4 * width, width]);
        assert_close(&data["out"], &biased(change, &data["x"], |sum| sum), 0.02);
    }
}

#[test]
fn the_strided_descriptor_of_the_page_touches_only_its_columns() {
    let kernel = Kernel::from_descriptor("strided.toml", blocks(DESCRIPTORS, "toml")[2]);
    let fill = |name: &str, at| if name == "out" { 7.0 } else { eighths(name, at) };
    let data = run(&kernel, &[2.0, 35.0, 45.0], fill);
    assert_eq!(data["out"].len(), 2 * 35 * 48);
    for (x, out) in data["x"].chunks(45).zip(data["out"].chunks(48)) {
        let sums = product(&x[..40], &data["w"], [1, 40, 24]);
        let wanted: Vec<_> = sums.iter().zip(&data["scales"]).map(|(sum, s)| sum * s).collect();
        assert_eq!(out[..24], [7.0; 24]);
        assert_close(&out[24..], &wanted, 1.0 / 32.0);
    }
}

#[test]
fn the_page_names_every_operation() {
    let text = "version = 1\nphase = [{ name = 'p', value = 'zzzzzzzzzzzz()' }]";
    let errors = Kernel::from_descriptor("k.toml", text).build().unwrap_err();
    let allowed = errors[0].help.as_ref().unwrap().strip_prefix("allowed: ").unwrap();
    for name in allowed.split(", ") {
        let named = ['(', '`'].iter().any(|end| DESCRIPTORS.contains(&format!("`{name}{end}")));
        assert!(named, "docs/descriptors.md does not list `{name}`");
    }
}
