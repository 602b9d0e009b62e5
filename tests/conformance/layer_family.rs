//! All eleven Ray Reconstruction layers against the NumPy reference, output by output.

use crate::files::{Reference, succeed, tilekiln};
use crate::{Where, is_long, modelled};

const LAYERS: [&str; 11] =
    ["enc0", "enc1", "enc2", "enc3", "enc4", "enc5", "dec4", "dec3", "dec2", "dec1", "dec0"];

/// Each output, and the RMS and largest error that hardware which rounds its own way may have.
fn outputs(layer: &str) -> Vec<(&'static str, f64, f64)> {
    let (tokens, decoded) = (("tokens", 0.06, 1.0), ("surface112", 0.006, 0.08));
    let image = |name| (name, 0.04, 0.25);
    match layer {
        "dec0" => vec![("codes", 0.06, 1.0), ("surface144", 0.06, 1.0), decoded],
        "enc5" => vec![tokens, image("surface112")],
        _ if layer.starts_with("dec") => vec![tokens, decoded],
        _ => [tokens, ("merged", 0.08, 1.0)]
            .into_iter()
            .chain(["surface112", "surface120", "surface128"].map(image))
            .collect(),
    }
}

fn oracle(layer: &str) -> Reference {
    let size = if layer == "enc5" { "11 9" } else { "10 8" };
    Reference::new(&format!("rr_oracle.py run {{}} --layer {layer} --size {size} --shift 2 6"))
}

fn check_bits(layer: &str, reference: &Reference, place: &Where) {
    let outcome = reference.run(layer, place, "exact");
    for (name, ..) in outputs(layer) {
        outcome.check(name, |d| match name {
            // The reference rounds an f64 `tanh`, and the layer an f32 one.
            "surface144" => d.absolute <= 1.0 && d.differing <= 0.01,
            _ if name.starts_with("surface") => d.absolute <= 1.0 / 256.0,
            _ => d.differing == 0.0,
        });
    }
}

fn check_limits(layer: &str, reference: &Reference, place: &Where) {
    let outcome = reference.run(layer, place, "fast");
    for (name, rms, max) in outputs(layer) {
        outcome.check(name, |d| d.rms <= rms && d.max <= max);
    }
}

#[test]
fn every_layer_is_exact_on_the_cpu() {
    for layer in LAYERS {
        check_bits(layer, &oracle(layer), &("cpu".into(), None));
    }
}

#[test]
fn every_layer_is_exact_on_portable_spirv() {
    let (device, layers) = match is_long() {
        true => ("vulkan", &LAYERS[..]),
        false => ("emu:spirv-portable", &["enc0"][..]),
    };
    for layer in layers {
        check_bits(layer, &oracle(layer), &(device.into(), Some("spirv-portable")));
    }
}

#[test]
fn layers_are_within_the_limits_on_matrix_units() {
    if !is_long() {
        for (layer, target) in [("enc0", "gfx1201"), ("dec0", "sm_89")] {
            check_limits(layer, &oracle(layer), &modelled("emu", &[target])[0]);
        }
        return;
    }
    let mut places = modelled("emu", &["gfx1100", "gfx1201", "sm_89", "spirv-xe2", "spirv-rdna3"]);
    places.push(("vulkan".into(), Some("spirv-lavapipe")));
    for layer in LAYERS {
        let reference = oracle(layer);
        places.iter().for_each(|place| check_limits(layer, &reference, place));
    }
}

/// enc4 is as wide as dec4, which `validators` builds, and also keeps its tokens for the merge.
#[test]
fn layers_fit_the_shared_memory_of_targets() {
    let (layers, targets) =
        if is_long() { (&LAYERS[..], "all") } else { (&["enc4"][..], "spirv-portable,spirv-xe2") };
    succeed(tilekiln().arg("check").args(layers).args(["--target", targets]));
}
