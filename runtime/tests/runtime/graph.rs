//! Launch graphs, and the memory that their buffers share.

use super::{affine, bytes, floats, load, refused};
use tilekiln_dsl::{F32, Tensor, kernel};
use tilekiln_runtime::ErrorKind::Invalid;
use tilekiln_runtime::{Arguments, Buffer, GraphBuilder, Kernel, Launch, Weights};

const BYTES: usize = 16;

/// `out = 2 * (x - y) + 1`, on one row.
fn step(kernel: &Kernel, [x, y, out]: [&Buffer; 3]) -> tilekiln_runtime::Result<Launch> {
    let weights = kernel.pack(Weights::Tensors(&[("bias", &bytes(&[1.0; 4]))]))?;
    let scalars = Arguments::new().scalar("gain", 2).scalar("rows", 1).weights(&weights);
    kernel.bind(&scalars.tensor("x", x).tensor("y", y).tensor("out", out))
}

#[test]
fn a_chain_with_a_skip_connection_runs_in_three_allocations() {
    for name in ["cpu", "sim:sm_89", "emu:sm_89", "vulkan"] {
        let kernel = load(name, &affine());
        let mut graph = GraphBuilder::new(kernel.device());
        let [input, zero, output] = [(); 3].map(|()| graph.persistent(BYTES).unwrap());
        let mut chain = vec![input.clone()];
        for _ in 0..6 {
            let out = graph.transient(BYTES).unwrap();
            graph.push(step(&kernel, [chain.last().unwrap(), &zero, &out]).unwrap()).unwrap();
            chain.push(out);
        }
        graph.push(step(&kernel, [&chain[6], &chain[1], &output]).unwrap()).unwrap();
        assert_eq!(graph.memory_bytes(), (3 + 3) * BYTES as u64);
        let mut graph = graph.build().unwrap();
        for values in [[0.0, 1.0, 2.0, 3.0], [-4.0, 0.5, 8.0, 1.0]] {
            input.write(0, &bytes(&values)).unwrap();
            assert_eq!(graph.run_timed().unwrap().len(), 7);
            let expected = values.map(|x| 2.0 * ((64.0 * x + 63.0) - (2.0 * x + 1.0)) + 1.0);
            assert_eq!(floats(&output), expected, "{name}");
        }
        // Binding knows which of them have come to share memory.
        refused(step(&kernel, [&chain[2], &zero, &chain[4]]), Invalid, "shares a buffer");
    }
}

#[test]
fn only_a_cleared_buffer_starts_each_run_as_zeros() {
    #[kernel]
    fn count(#[shape(1)] total: &mut Tensor<F32>) {
        total.store(0, total.load(0) + 1.0);
    }
    let kernel = load("cpu", &count());
    let mut graph = GraphBuilder::new(kernel.device());
    let totals = [graph.cleared(4).unwrap(), graph.persistent(4).unwrap()];
    for total in &totals {
        graph.push(kernel.bind(&Arguments::new().tensor("total", total)).unwrap()).unwrap();
    }
    let mut graph = graph.build().unwrap();
    for _ in 0..3 {
        graph.run().unwrap();
    }
    assert_eq!(totals.each_ref().map(floats), [[1.0], [3.0]]);
}

#[test]
fn a_buffer_without_memory_is_never_reached() {
    let kernel = load("emu:sm_89", &affine());
    let device = kernel.device();
    let mut graph = GraphBuilder::new(device);
    let [x, out] = [(); 2].map(|()| graph.transient(BYTES).unwrap());
    refused(x.download(), Invalid, "until its graph is built");
    refused(x.write(0, &[0]), Invalid, "until its graph is built");
    refused(step(&kernel, [&x, &x, &x]), Invalid, "shares a buffer");
    let launch = step(&kernel, [&x, &x, &out]).unwrap();
    refused(launch.run(), Invalid, "affine was bound to a buffer that had no memory");
    refused(device.record(vec![launch.clone()]), Invalid, "had no memory");
    refused(GraphBuilder::new(device).push(launch.clone()), Invalid, "of another graph");
    let elsewhere = load("cpu", &affine());
    refused(GraphBuilder::new(elsewhere.device()).push(launch.clone()), Invalid, "another device");
    graph.push(launch).unwrap();
    refused(graph.build(), Invalid, "affine: tensor `x` is a transient buffer that no earlier");
}
