//! Runs kernels written in the text form. Buffers are given and returned as one `u32` of bits for
//! each element.

use tilekiln_interpret::Interpreter;
use tilekiln_ir::Element;
use tilekiln_ir::tile::{Kernel, parse};

pub fn kernel(text: &str) -> Kernel {
    parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn bits<T: Copy + Into<f64>>(element: Element, values: &[T]) -> Vec<u32> {
    values.iter().map(|&value| element.encode(value.into())).collect()
}

pub fn values(element: Element, bits: &[u32]) -> Vec<f64> {
    bits.iter().map(|&bits| element.decode(bits)).collect()
}

/// Seeded bits.
pub fn noise(seed: u64) -> impl Iterator<Item = u32> {
    let step = |state: &u64| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
    std::iter::successors(Some(seed), step).skip(2).map(|state| (state >> 32) as u32)
}

/// Runs a kernel on its tensors and then its weights, and gives the last tensor. The result must
/// be the same on one thread and on three.
pub fn run(text: &str, scalars: &[u32], buffers: &[&[u32]]) -> Vec<u32> {
    let kernel = kernel(text);
    let (tensors, weights) = (&kernel.signature.tensors, &kernel.signature.weights);
    let elements = tensors.iter().map(|it| it.element).chain(weights.iter().map(|it| it.element));
    let sizes: Vec<usize> = elements.map(|element| element.bytes() as usize).collect();
    let [one, three] = [1, 3].map(|threads: usize| {
        let pack = |(bits, &size): (&&[u32], &usize)| -> Vec<u8> {
            bits.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect()
        };
        let mut bytes: Vec<Vec<u8>> = buffers.iter().zip(&sizes).map(pack).collect();
        let (tensors, weights) = bytes.split_at_mut(tensors.len());
        let mut tensors: Vec<&mut [u8]> = tensors.iter_mut().map(|it| &mut it[..]).collect();
        let weights: Vec<&[u8]> = weights.iter().map(|it| &it[..]).collect();
        let interpreter = Interpreter::new(&kernel).unwrap();
        let interpreter = interpreter.with_threads(threads.try_into().unwrap());
        interpreter.run(scalars, &mut tensors, &weights).unwrap();
        let last = tensors.len() - 1;
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &b| word << 8 | u32::from(b));
        tensors[last].chunks(sizes[last]).map(word).collect::<Vec<u32>>()
    });
    assert_eq!(one, three);
    one
}

/// Applies an element-wise `operation` of `%a`, `%b` and `%c` to lists of one length.
pub fn map(operation: &str, from: Element, to: Element, operands: &[&[u32]]) -> Vec<u32> {
    let (mut tensors, mut loads) = (String::new(), String::new());
    for name in &["a", "b", "c"][..operands.len()] {
        tensors += &format!("tensor {name}: {from}[n]\n");
        loads += &format!("%{name}: {from}[1x1000] = load {name}[%at + column]\n");
    }
    let stored = if to == Element::Bool { Element::U8 } else { to };
    let finish = if to == stored { "reshape" } else { "convert" };
    let text = format!(
        "kernel map scalar n: i32 {tensors} tensor out: {stored}[n] writable grid (n + 999) / 1000 {{
           %group: i32 = workgroup 0
           %at: i32 = mul %group, 1000
           {loads}
           %result: {to}[1x1000] = {operation}
           %stored: {stored}[1x1000] = {finish} %result
           store out[%at + column] 1x1000, %stored
         }}"
    );
    let out = vec![0x55; operands[0].len()];
    run(&text, &[out.len() as u32], &[operands, &[&out]].concat())
}

/// Fails at the first place where the bits differ, unless both are NaN.
#[track_caller]
pub fn assert_same(what: &str, element: Element, got: &[u32], wanted: &[u32]) {
    assert_eq!(got.len(), wanted.len(), "{what}");
    for (index, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
        let both_nan = || element.decode(got).is_nan() && element.decode(wanted).is_nan();
        assert!(got == wanted || both_nan(), "{what} at {index}: {got:#x}, not {wanted:#x}");
    }
}
