//! Vulkan cuts the grid of a kernel that it has not timed yet. Each workgroup still runs once.

use super::load;
use tilekiln_dsl::{I32, Tensor, grid, kernel, range};
use tilekiln_runtime::Arguments;

/// Each workgroup doubles its own element, and adds its number.
#[kernel]
fn visit(#[shape(depth, height, width)] out: &mut Tensor<I32>) {
    let (x, y, z) = (grid(range(width)), grid(range(height)), grid(range(depth)));
    out.store((z, y, x), out.load((z, y, x)) * 2 + (z * height + y) * width + x);
}

#[test]
fn a_grid_that_is_cut_gives_the_same_results() {
    // The last is wider than one dispatch may be.
    for [width, height, depth] in [[7, 11, 13], [3, 5, 700], [66_000, 2, 1]] {
        let (kernel, count) = (load("vulkan", &visit()), width * height * depth);
        let out = kernel.device().zeroed(4 * count as usize).unwrap();
        let arguments = Arguments::new().scalar("width", width).scalar("height", height);
        let launch = kernel.bind(&arguments.scalar("depth", depth).tensor("out", &out)).unwrap();
        let mut recording = kernel.device().record(vec![launch; 2]).unwrap();
        for factor in [3, 15, 63] {
            assert_eq!(recording.run_timed().unwrap().len(), 2);
            let wanted: Vec<_> = (0..count).flat_map(|n: i32| (n * factor).to_le_bytes()).collect();
            assert!(out.download().unwrap() == wanted, "{width}x{height}x{depth}, times {factor}");
        }
    }
}
