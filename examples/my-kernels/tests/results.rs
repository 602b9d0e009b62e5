//! Each kernel against its formula: in the interpreter, and as each vendor's binary in the emulator.

use my_kernels::{add, attention_block, dense_48, leaky_layer, normalise_48};
use tilekiln_runtime::typed::{Tensor, f16};
use tilekiln_runtime::{Device, Result};

const TOKENS: usize = 70;

fn devices() -> [Device; 4] {
    ["cpu", "emu:spirv-rdna4", "emu:gfx1201", "emu:sm_89"].map(|name| Device::open(name).unwrap())
}

/// Multiples of 1/16 from -0.5 to 0.5.
fn values(seed: usize, count: usize) -> Vec<f32> {
    (0..count).map(|at| ((at * at + seed * at + seed) % 1009 % 17) as f32 / 16.0 - 0.5).collect()
}

fn halves(values: &[f32]) -> Vec<f16> {
    values.iter().map(|&value| f16::from_f32(value)).collect()
}

fn rounded(values: Vec<f32>) -> Vec<f32> {
    halves(&values).into_iter().map(f16::to_f32).collect()
}

fn upload(device: &Device, values: &[f32], columns: usize) -> Result<Tensor<f16>> {
    Tensor::upload(device, &halves(values), &[values.len() / columns, columns])
}

fn product(a: &[f32], b: &[f32], columns: usize) -> Vec<f32> {
    let element = |row: &[f32], at| row.iter().zip(b.chunks(columns)).map(|(a, b)| a * b[at]).sum();
    let rows = a.chunks(b.len() / columns);
    rows.flat_map(|row| (0..columns).map(move |at: usize| element(row, at))).collect()
}

fn unit_rms(x: &[f32], width: usize) -> Vec<f32> {
    let rms = |row: &[f32]| (row.iter().map(|x| x * x).sum::<f32>() / width as f32 + 1e-6).sqrt();
    x.chunks(width).flat_map(|row| row.iter().map(move |x| x / rms(row))).collect()
}

#[track_caller]
fn assert_close(found: &Tensor<f16>, wanted: impl IntoIterator<Item = f32>) {
    let (found, wanted) = (found.download().unwrap(), Vec::from_iter(wanted));
    assert_eq!(found.len(), wanted.len());
    for (at, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found.to_f32() - wanted).abs() < 0.01, "element {at} is {found}, not {wanted}");
    }
}

#[test]
fn add_covers_a_ragged_vector() -> Result<()> {
    let (a, b) = (values(1, 300), values(2, 300));
    for device in &devices() {
        let (x, y) = (Tensor::upload(device, &a, &[300])?, Tensor::upload(device, &b, &[300])?);
        let mut out = Tensor::zeros(device, &[300])?;
        add::load(device)?.launch(add::Arguments { x: &x, y: &y, out: &mut out })?;
        assert_eq!(out.download()?, Vec::from_iter(a.iter().zip(&b).map(|(a, b)| a + b)));
    }
    Ok(())
}

#[test]
fn normalise_scales_rows() -> Result<()> {
    let rows = values(1, TOKENS * 48);
    for device in &devices() {
        let (x, mut out) = (upload(device, &rows, 48)?, Tensor::zeros(device, &[TOKENS, 48])?);
        let arguments = normalise_48::Arguments { gain: 2.0, x: &x, out: &mut out };
        normalise_48::load(device)?.launch(arguments)?;
        assert_close(&out, unit_rms(&rows, 48).iter().map(|unit| 2.0 * unit));
    }
    Ok(())
}

#[test]
fn dense_adds_its_bias() -> Result<()> {
    let (rows, matrix, bias) = (values(1, TOKENS * 45), values(2, 45 * 48), values(3, 48));
    for device in &devices() {
        let (x, w) = (upload(device, &rows, 45)?, upload(device, &matrix, 48)?);
        let mut out = Tensor::zeros(device, &[TOKENS, 48])?;

        let dense = dense_48::load(device)?;
        let weights = dense.pack(dense_48::Weights { bias: &bias })?;
        dense.launch(dense_48::Arguments { x: &x, w: &w, weights: &weights, out: &mut out })?;

        let sums = product(&rows, &matrix, 48).into_iter().zip(bias.iter().cycle());
        assert_close(&out, sums.map(|(sum, bias)| (sum + bias).max(0.0)));
    }
    Ok(())
}

fn attended(window: &[f32], qkv: &[f32], mix: &[f32]) -> Vec<f32> {
    let (unit, mut sum) = (rounded(unit_rms(window, 32)), window.to_vec());
    for (head, mix) in mix.chunks(16 * 32).enumerate() {
        let [q, k, v] =
            [0, 1, 2].map(|n| rounded(product(&unit, &qkv[(2 * n + head) * 512..][..512], 16)));
        for (query, sum) in q.chunks(16).zip(sum.chunks_mut(32)) {
            let powers = Vec::from_iter(product(&k, query, 1).iter().map(|s| (s / 4.0).exp()));
            let total: f32 = powers.iter().sum();
            let change = product(&product(&powers, &v, 16), mix, 32);
            sum.iter_mut().zip(change).for_each(|(sum, change)| *sum += change / total);
        }
    }
    sum
}

#[test]
fn attention_stays_within_windows() -> Result<()> {
    let (rows, qkv, mix) = (values(1, TOKENS * 32), values(2, 6 * 512), values(3, 2 * 512));
    for device in &devices() {
        let (x, mut out) = (upload(device, &rows, 32)?, Tensor::zeros(device, &[TOKENS, 32])?);
        let block = attention_block::load(device)?;
        let weights = attention_block::Weights { qkv: &halves(&qkv), mix: &halves(&mix) };
        let weights = block.pack(weights)?;
        block.launch(attention_block::Arguments { x: &x, weights: &weights, out: &mut out })?;
        assert_close(&out, rows.chunks(32 * 32).flat_map(|window| attended(window, &qkv, &mix)));
    }
    Ok(())
}

#[test]
fn the_descriptor_calls_our_operation() -> Result<()> {
    let (rows, w) = (values(1, TOKENS * 32), values(2, 32 * 16));
    for device in &devices() {
        let (x, mut out) = (upload(device, &rows, 32)?, Tensor::zeros(device, &[TOKENS, 16])?);
        let layer = leaky_layer::load(device)?;
        let weights = layer.pack(leaky_layer::Weights { w: &halves(&w) })?;
        layer.launch(leaky_layer::Arguments { x: &x, weights: &weights, out: &mut out })?;
        assert_close(&out, product(&rows, &w, 16).into_iter().map(|sum| sum.max(sum / 8.0)));
    }
    Ok(())
}
