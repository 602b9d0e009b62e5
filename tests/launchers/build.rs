//! Kernels whose launchers are hard to generate, or that try to leave their buffers.

use tilekiln_dsl::*;

/// Its names are Rust's keywords and the launcher's own words, and its summary looks like code.
const AWKWARD: &str = r#"
version = 1
summary = "\"] */ compile_error!(\"injected\"); \n ```\n /* \\ {name} \u202e"
scalar = [{ name = "type" }, { name = "self", type = "f32" }, { name = "self_", type = "u32" }]
grid = [{ name = "part", over = "tiles(type, 8)" }]
test_case = [{ type = 3, self = 1, self_ = 1 }]
tensor = [
    { name = "weights", type = "f32", shape = ["type"] },
    { name = "_", type = "f32", shape = ["type"], output = true },
]
weight = [{ name = "crate", type = "f32", shape = [1] }, { name = "fn", type = "f32", shape = [1] }]
weight_image = {}

[[phase]]
name = "sum"
value = "weights[part] * self + f32(self_) + crate - fn"
epilogue = ["store(_[part])"]
"#;

/// Copies every other element.
#[kernel]
fn evens<E: Element>(#[shape(2 * n)] x: &Tensor<E>, #[shape(n)] out: &mut Tensor<E>) {
    let part = grid(tiles(n, 8));
    out.store(part, x.load(part.column_numbers() * 2));
}

/// Reads and writes wherever its scalars and `places` say, by every kind of access.
#[kernel]
#[test_case(start = 0, step = 1, n = 40)]
fn stray(
    start: Tile<I32>,
    step: Tile<I32>,
    #[shape(16)] places: &Tensor<I32>,
    #[shape(n, 16)] x: &Tensor<F16>,
    #[shape(2, 32, 16)] w: &Weights<F16>,
    #[shape(n, 16)] out: &mut Tensor<F16>,
    #[shape(n)] counts: &mut Tensor<I32>,
) {
    let (anywhere, mut sum) = (places.load(..).transpose(), zeros::<F32>([16, 16]));
    for round in range(3) {
        let rows = span(start + round * step, 16);
        sum = gemm(x.load((rows, ..)), w.load((step, rows, ..)), sum);
    }
    for round in range(3) {
        sum = gemm(x.load((span(start + round * 16, 16), ..)), w.load((0, 0..16, ..)), sum);
    }
    for edge in [Edge::Zero, Edge::Clamp, Edge::Mirror] {
        sum += x.load((edge.at(anywhere), ..)).to::<F32>();
        sum += x.load((edge.at(span(start, 16)), edge.at(span(step, 16)))).to::<F32>();
        sum += w.load((edge.at(start), edge.at(anywhere), ..)).to::<F32>();
    }
    out.store((span(start * 16, 16), span(step % 16, 16)), sum.to::<F16>());
    counts.atomic_add(anywhere, full::<I32>([16, 1], 1));
}

fn main() {
    let awkward = |name| Kernel::from_descriptor("awkward.toml", AWKWARD).named(name);
    let names = ["match", "self", "self_", "__tilekiln", "std", "f32"].map(awkward);
    let integers = [evens::<U8>(), evens::<U16>(), evens::<U32>(), evens::<I32>()];
    let floats = [evens::<E4M3>(), evens::<F16>(), evens::<BF16>(), evens::<F32>()];
    let kernels = names.into_iter().chain(integers).chain(floats).chain([stray()]);
    tilekiln_driver::build_script_with_plans(kernels, [Plan::from_file("network.toml")]);
}
