//! The cost model, on kernels whose conflicts, sectors and bounds can be worked out by hand.

use tilekiln_ir::placed;
use tilekiln_ir::target::Gpu;
use tilekiln_lower::cost::{Estimate, Limit, Resource};

/// A lane has one row. So it loads a word from a line of its own, and its neighbour writes `stride`
/// bytes further.
fn column(stride: u32, workgroups: u32) -> String {
    format!(
        "target sm_89 fast
layout #0 = lane(r1, r2, r4, r8, r16)
layout #1 = offset()
kernel k
  tensor x: i32[32, 64] writable
  grid {workgroups}
{{
}}
buffer @x: i32[32x1] in shared #1 as b32 strides {stride}, 4 at 0
{{
  region 32x1 #0 {{
    %x: i32[32x1] = load x[row, 0]
    write @x, %x
  }}
  barrier workgroup_global
  region 32x1 #0 {{
    %x: i32[32x1] = read @x
    store x[0, row] 32x1, %x
  }}
}}"
    )
}

fn gpu(name: &str) -> &'static Gpu {
    Gpu::all().iter().find(|gpu| gpu.name == name).unwrap()
}

fn on_ada(text: &str, registers: u32) -> Estimate {
    let kernel = placed::parse(text).unwrap();
    tilekiln_lower::estimate(&kernel, gpu("rtx4090"), &[].into(), Some(registers)).unwrap()
}

#[test]
fn conflicts_and_sectors_follow_from_the_lanes_addresses() {
    let conflicts = [4, 8, 128, 132].map(|stride| on_ada(&column(stride, 1), 32).bank_conflicts);
    assert_eq!(conflicts, [1.0, 2.0, 32.0, 1.0].map(Some));
    let Estimate { load_sectors, store_sectors, .. } = on_ada(&column(4, 1), 32);
    assert_eq!((load_sectors, store_sectors), (Some(0.125), Some(1.0)));
}

#[test]
fn the_scarcest_resource_sets_the_occupancy() {
    let held = |stride, registers| {
        let Estimate { occupancy, waves, .. } = on_ada(&column(stride, 3072), registers);
        (occupancy.workgroups, occupancy.limit, waves)
    };
    assert_eq!(held(4, 32), (24, "workgroup slots", 1.0));
    assert_eq!(held(4, 161), (12, "registers", 2.0));
    assert_eq!(held(1024, 32), (3, "shared memory", 8.0));
}

const PRODUCT: &str = "target sm_89 fast
kernel k
  scalar n: i32 minimum 0
  weight a: f16[64, 64]
  tensor out: f32[64, 64] writable
  grid 1024
{
  %a: f16[64x64] = load a[row, column]
  %zero: f32[64x64] = broadcast f32(0.0)
  %total: f32[64x64] = for %i in $n carry(%sum = %zero) {
    %next: f32[64x64] = gemm %a, %a, %sum
    yield %next
  }
  store out[row, column] 64x64, %total
}";

#[test]
fn a_long_product_is_limited_by_the_matrix_units_at_its_own_line() {
    let (start, gpu) = (placed::parse(PRODUCT).unwrap(), gpu("rtx4090"));
    let kernel = tilekiln_lower::place(
        &start.tile,
        start.target,
        start.numerics,
        &<_>::default(),
        &mut |_, _| {},
    )
    .unwrap();
    let estimate =
        tilekiln_lower::estimate(&kernel, gpu, &[("n".into(), 1000.0)].into(), None).unwrap();
    // With f32 sums this GPU does 256 multiply-adds in a cycle on each of 128 units, at 2.6 GHz.
    let least = 1024.0 * 1000.0 * 64f64.powi(3) / (128.0 * 256.0) / 2600.0;
    assert!((least..1.3 * least).contains(&estimate.microseconds), "{least}: {estimate:?}");
    assert_eq!((estimate.limit, estimate.location.line), (Limit::Resource(Resource::Matrix), 11));
}
