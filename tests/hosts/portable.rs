//! `spirv-portable` on a device that has only what `docs/targets.md` says that it needs.

use super::adopt::in_own_process;
use super::application::{Application, Instance};
use super::{finish, tilekiln};
use tilekiln::nr;
use tilekiln_ir::Target;
use tilekiln_runtime::{Device, Library, LoadOptions, Numerics};

fn needs() -> Vec<&'static str> {
    Target::named("spirv-portable").unwrap().vulkan_features().collect()
}

/// Lavapipe with no extension and no other feature, so the validation layer reports any use of one.
fn least_device(instance: &Instance) -> (Application<'_>, Device) {
    // SAFETY: the instance is alive.
    let mut enabled = unsafe { instance.gpu().features() }.unwrap();
    enabled.extensions.clear();
    enabled.features.retain(|feature| needs().contains(feature));
    assert!(!enabled.features.contains("shaderFloat16"));
    let application = Application::new(instance, instance.device(&enabled));
    // SAFETY: the device has just these features, and each test drops it before the application.
    let device = unsafe { Device::adopt_vulkan(&application.handles(), &enabled, ()) }.unwrap();
    assert_eq!(device.targets(), ["spirv-portable"]);
    (application, device)
}

#[test]
fn the_nr_frame_is_within_vulkans_least_limits() {
    let folder = tempfile::tempdir().unwrap();
    for numerics in ["fast", "exact"] {
        let options = format!("--size 1920x1080 --motion-size 960x540 --numerics {numerics}");
        let export =
            format!("export nr {options} --synthetic 1 --target spirv-portable --out {numerics}");
        finish(&mut tilekiln(folder.path(), &export), 0);
        let text = std::fs::read(folder.path().join(numerics).join("replay.json")).unwrap();
        let replay: serde_json::Value = serde_json::from_slice(&text).unwrap();
        assert_eq!(replay["version"], 1);
        let files = replay["buffers"].as_array().unwrap().iter().filter(|it| !it["file"].is_null());
        let weight_bytes: u64 = files.map(|it| it["bytes"].as_u64().unwrap()).sum();
        assert!(weight_bytes < 200_000_000, "the packed weights have {weight_bytes} bytes");
        for feature in replay["features"].as_array().unwrap() {
            assert!(needs().contains(&feature.as_str().unwrap()), "{feature}");
        }
        for kernel in replay["kernels"].as_array().unwrap() {
            for (key, most) in
                [("shared_bytes", 16384), ("argument_bytes", 128), ("workgroup_lanes", 128)]
            {
                assert!(kernel[key].as_u64().unwrap() <= most, "{kernel}");
            }
        }
    }
}

#[test]
fn only_the_widest_rr_layers_need_more_shared_memory() {
    let folder = tempfile::tempdir().unwrap();
    finish(&mut tilekiln(folder.path(), "build --target spirv-portable --out ."), 0);
    let mut larger = Vec::new();
    // SAFETY: our compiler wrote these binaries.
    for program in unsafe { Library::open(folder.path()) }.unwrap().programs() {
        let abi = program.binary("spirv-portable", Numerics::Fast).unwrap().entry.abi;
        assert!(abi.argument_bytes <= 128, "{}", program.name());
        larger.extend((abi.shared_bytes > 16384).then(|| program.name().to_owned()));
    }
    assert_eq!(larger, ["dec3", "dec4"]);
}

#[test]
fn a_product_of_halves_runs_on_the_least_device() {
    in_own_process(|instance| {
        let (_application, device) = least_device(instance);
        let folder = tempfile::tempdir().unwrap();
        finish(&mut tilekiln(folder.path(), "build matmul_f16 --target spirv-portable --out ."), 0);
        // SAFETY: our compiler wrote these binaries.
        let program =
            unsafe { Library::open(folder.path()) }.unwrap().program("matmul_f16").unwrap();
        let kernel = device.load(&program, &LoadOptions::new()).unwrap();
        let [a, b] = [3, 5].map(|period| super::tiny::halves(32 * 32, |index| index % period));
        let c = device.zeroed(32 * 32 * 2).unwrap();
        let arguments = tilekiln_runtime::Arguments::new()
            .tensor("a", &device.upload(&a).unwrap())
            .tensor("b", &device.upload(&b).unwrap())
            .tensor("c", &c);
        let arguments = ["m", "k", "n"].iter().fold(arguments, |all, name| all.scalar(name, 32));
        kernel.bind(&arguments).unwrap().run().unwrap();
        let sum =
            |at: u32| (0..32).map(|k| (at / 32 * 32 + k) % 3 * ((k * 32 + at % 32) % 5)).sum();
        assert!(c.download().unwrap() == super::tiny::halves(32 * 32, sum));
    });
}

#[test]
#[ignore = "lavapipe is slow to compile the network"]
fn an_exact_nr_frame_on_the_least_device_has_the_interpreters_bits() {
    in_own_process(|instance| {
        let (_application, least) = least_device(instance);
        let mut settings = nr::Settings::new(nr::Size::new(36, 33));
        settings.field = Some(nr::Size::new(48, 48));
        let picture = Vec::from_iter((0..36 * 33 * 4).map(|index| (index * 7 % 251) as u8));
        let [wanted, found] = [Device::open("cpu").unwrap(), least].map(|device| {
            let options = LoadOptions::new().numerics(Numerics::Exact);
            let mut network = nr::Network::new(&device, nr::Weights::synthetic(1), options);
            let mut session = network.session(&settings).unwrap();
            session.input().write(0, &picture).unwrap();
            session.run(&nr::Frame::default()).unwrap();
            session.output().download().unwrap()
        });
        assert!(found == wanted && found != picture);
    });
}
