//! The compiler's output against references that share nothing with it, on every kind of device.
//!
//! With `TILEKILN_LONG=1`, every case runs on every target.

mod conversions;
mod defaults;
mod files;
mod general;
mod hazards;
mod language;
mod launch;
mod layer;
mod layer_examples;
mod layer_family;
mod lowering;
mod room;
mod schedules;
mod specialised;
mod validators;
mod worker;

use tilekiln_ir::Target;

/// One target of each kind.
const KINDS: [&str; 11] = [
    "spirv-portable",
    "spirv-lavapipe",
    "spirv-xe2",
    "spirv-xe2-known",
    "spirv-rdna3-known",
    "spirv-rdna4",
    "spirv-nvidia-matrix2",
    "gfx1100",
    "gfx1201",
    "sm_80",
    "sm_89",
];

/// A device's name, and the target to ask it for.
type Where = (String, Option<&'static str>);

fn is_long() -> bool {
    std::env::var_os("TILEKILN_LONG").is_some_and(|value| value != "0")
}

fn all_targets() -> Vec<&'static str> {
    Target::all().iter().map(|target| target.name).collect()
}

fn targets() -> Vec<&'static str> {
    if is_long() { all_targets() } else { KINDS.to_vec() }
}

/// For what is slow: one of each family, unless the run is long.
fn few_targets() -> Vec<&'static str> {
    if is_long() { all_targets() } else { vec!["spirv-xe2", "gfx1201", "sm_89"] }
}

/// The devices that run code at full speed: the CPU, and both paths through lavapipe.
fn real_devices() -> Vec<Where> {
    let lavapipe =
        ["spirv-portable", "spirv-lavapipe"].map(|target| ("vulkan".into(), Some(target)));
    [("cpu".into(), None)].into_iter().chain(lavapipe).collect()
}

/// `sim` or `emu`, for each of these targets.
fn modelled(kind: &str, targets: &[&'static str]) -> Vec<Where> {
    targets.iter().map(|&target| (format!("{kind}:{target}"), Some(target))).collect()
}
