//! Launches of `tiny.toml` with known answers. `tests/hosts` uses them too.

use tilekiln_runtime::{Arguments, Buffer, Element, ErrorKind, Kernel, Launch, Result, Weights};

pub fn halves(count: u32, value: impl Fn(u32) -> u32) -> Vec<u8> {
    let bytes = |index| (Element::F16.encode(value(index).into()) as u16).to_le_bytes();
    (0..count).flat_map(bytes).collect()
}

/// A launch that doubles 20 rows.
pub fn doubling(kernel: &Kernel, from: &Buffer, to: &Buffer) -> Result<Launch> {
    let twice = halves(256, |index| if index % 17 == 0 { 2 } else { 0 });
    let weights = kernel.pack(Weights::Tensors(&[("w", &twice)])).unwrap();
    let arguments = Arguments::new().scalar("tokens", 20).weights(&weights);
    kernel.bind(&arguments.tensor("x", from).tensor("out", to))
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
