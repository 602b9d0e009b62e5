//! Geometry and plans, with nothing run.

use std::collections::{BTreeMap, BTreeSet};
use tilekiln::nr::plan::{Options, Plan};
use tilekiln::nr::{Forms, Geometry, Rule, Size};
use tilekiln_runtime::Sizes;

/// The least that Vulkan allows on each axis of a grid. CUDA and HIP allow at least as much.
const MOST_WORKGROUPS: u32 = 65_535;

fn plan(width: u32, height: u32, rule: Rule, options: Options) -> Plan {
    Plan::new(Geometry::new(Size::new(width, height), rule, None).unwrap(), options)
}

fn every_option() -> Options {
    let (has_history, slices_sums, reads_features, keeps_ends) = (true, true, true, true);
    Options { forms: Forms::ALL, has_history, slices_sums, reads_features, keeps_ends }
}

#[test]
fn both_rules_give_the_published_fields() {
    for (width, height, expected) in [
        (64, 64, "336x320 12x12 8x8 128x128 2x2"),
        (256, 256, "320x320 12x12 8x8 256x256 4x4"),
        (512, 512, "576x512 20x16 12x8 512x512 8x8"),
        (1280, 720, "1344x768 44x24 24x12 1280x768 20x12"),
        (1707, 960, "1728x960 56x32 28x16 1792x1024 28x16"),
        (1920, 1080, "1920x1152 60x36 32x20 1920x1152 30x18"),
        (2560, 1440, "2560x1472 80x48 40x24 2560x1536 40x24"),
        (3840, 2160, "3840x2176 120x68 60x36 3840x2176 60x34"),
    ] {
        let [a, b] = [Rule::Vendor, Rule::Amd]
            .map(|rule| Geometry::new(Size::new(width, height), rule, None).unwrap());
        let found = [a.field, a.levels[4], a.levels[5], b.field, b.levels[5]];
        assert_eq!(found.map(|size| size.to_string()).join(" "), expected);
    }
}

#[test]
fn sizes_outside_the_limits_are_refused() {
    for (width, height, field, words) in [
        (32, 100, None, "at least 33"),
        (100, 0, None, "at least 33"),
        (16_385, 100, None, "limit is 16384"),
        (u32::MAX, u32::MAX, None, "limit is 16384"),
        (8190, 8190, None, "the padded frame is 8256x8192"),
        (64, 64, Some(Size::new(48, 64)), "must hold the 64x64 frame"),
        (64, 64, Some(Size::new(64, 72)), "multiples of 16"),
    ] {
        let error = Geometry::new(Size::new(width, height), Rule::Vendor, field).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn every_launch_fits_its_buffers_and_any_grid() {
    let signatures: BTreeMap<_, _> = tilekiln_kernels::all()
        .iter()
        .map(|kernel| (kernel.name().to_owned(), kernel.build().unwrap().signature))
        .collect();
    for (width, height) in [(33, 33), (1920, 1080), (3840, 2160), (7680, 4320), (16_384, 3900)] {
        for (rule, options) in [(Rule::Vendor, Options::default()), (Rule::Amd, every_option())] {
            let Ok(geometry) = Geometry::new(Size::new(width, height), rule, None) else {
                panic!("{width}x{height} is refused");
            };
            let plan = Plan::new(geometry, options);
            for launch in &plan.launches {
                let signature = &signatures[launch.kernel];
                let scalars = launch.scalars.iter().map(|&(name, n)| (name.into(), n.into()));
                let sizes = Sizes::new(signature, &scalars.collect()).unwrap();
                assert!(sizes.grid.iter().all(|count| (1..=MOST_WORKGROUPS).contains(count)));
                assert_eq!(launch.tensors.len(), signature.tensors.len(), "{launch:?}");
                for (tensor, bytes) in signature.tensors.iter().zip(sizes.tensor_bytes) {
                    let given = launch.tensors.iter().find(|pair| pair.0 == tensor.name).unwrap();
                    assert!(bytes as u64 <= plan.buffer_bytes[given.1], "{given:?} of {launch:?}");
                }
            }
        }
    }
}

#[test]
fn each_of_the_networks_kernels_is_in_some_frame() {
    let kernels = |options| -> BTreeSet<_> {
        plan(64, 64, Rule::Vendor, options).launches.iter().map(|launch| launch.kernel).collect()
    };
    let (usual, other) = (kernels(Options::default()), kernels(every_option()));
    // The network's 26, and `k_repack`.
    assert_eq!([usual.len(), usual.union(&other).count()], [16, 27]);
}

#[test]
fn no_size_needs_other_kernels_or_weights() {
    let keys = |plan: Plan| -> Vec<_> {
        plan.launches.iter().map(|launch| (launch.kernel, launch.weights)).collect()
    };
    let small = keys(plan(33, 47, Rule::Vendor, Options::default()));
    assert_eq!(small.len(), 154);
    assert_eq!(small, keys(plan(3840, 2160, Rule::Amd, Options::default())));
}

#[test]
fn buffers_are_reused() {
    let plan = plan(1920, 1080, Rule::Vendor, Options::default());
    assert_eq!(plan.buffer_bytes.iter().sum::<u64>() / 1_000_000, 169);
}
