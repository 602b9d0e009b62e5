//! Arguments that do not fit the argument block, and so go through a table in memory.

use super::adopt::{in_own_process, share};
use super::replay::{replay, same, with_replay};
use super::{finish, spy, tilekiln, validated, wide};
use ash::vk::Handle;
use serde_json::Value;
use std::path::Path;
use std::process::Command;
use tilekiln_cli::catalog::Entry;
use tilekiln_runtime::{Arguments, Library, LoadOptions, Numerics};

fn json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_kernel_with_601_tensors_runs_on_every_family() {
    let made = tempfile::tempdir().unwrap();
    let folder = made.path();
    wide::write(folder, 600, 3);
    let verify = |device: &str| {
        tilekiln(folder, &format!("verify wide.toml --numerics exact --device {device}"))
    };
    for device in ["sim:sm_89", "emu:spirv-rdna4", "emu:sm_89", "emu:gfx1201", "emu:gfx942"] {
        finish(&mut verify(device), 0);
    }
    validated(&mut verify("vulkan"));

    finish(&mut tilekiln(folder, "build wide.toml --target sm_89,gfx1201,spirv-xe2 --out ."), 0);
    let manifest = json(&folder.join("manifest.json"));
    for binary in manifest["kernels"][0]["binaries"].as_array().unwrap() {
        let most = if binary["target"] == "spirv-xe2" { 128 } else { 4096 };
        let [block, table] =
            ["argument_bytes", "table_bytes"].map(|key| binary["abi"][key].as_u64().unwrap());
        // The tensors, four scalars, the grid's offset, and the table's own address and margin.
        assert_eq!([block, block + table], [most, 601 * 8 + 4 * 4 + 4 + 8 + 32]);
    }
    let mut ptxas = Command::new("ptxas");
    finish(ptxas.args(["-arch", "sm_89", "sm_89/wide.ptx"]).current_dir(folder), 0);
    assert!(
        finish(&mut tilekiln(folder, "inspect manifest.json --json"), 0).contains("table_tensor")
    );
}

#[test]
fn an_export_needs_version_2_only_for_addresses_in_a_table() {
    let made = with_replay();
    let folder = made.path();
    for (inputs, scalars, version) in [(9, 20, 1), (40, 2, 2)] {
        wide::write(folder, inputs, scalars);
        let options = format!("plan.toml --target spirv-portable --out v{version}");
        finish(&mut tilekiln(folder, &format!("export {options}")), 0);
        finish(&mut tilekiln(folder, &format!("run {options} --device vulkan")), 0);
        let path = folder.join(format!("v{version}/replay.json"));
        let mut export = json(&path);
        assert_eq!(export["version"], version);
        assert_eq!(export["kernels"][0]["argument_bytes"], 128);
        let check = || {
            validated(&mut replay(folder, &format!("v{version} second.out=found")));
            same(folder, &[("found", &format!("v{version}/out_second.out.npy"))]);
        };
        check();
        if version == 1 {
            // A host that knows only this version ignores the key.
            let buffers = export["buffers"].as_array_mut().unwrap().iter_mut();
            let tables = buffers.filter_map(|it| it.as_object_mut().unwrap().remove("arguments"));
            assert_eq!(tables.count(), 2);
            std::fs::write(path, export.to_string()).unwrap();
            check();
        }
    }
}

#[test]
fn a_table_is_made_without_the_queue_and_lives_as_long_as_its_stream() {
    in_own_process(|instance| {
        let (application, device) = share(instance);
        let folder = tempfile::tempdir().unwrap();
        wide::write(folder.path(), 40, 1);
        let source = tilekiln_dsl::Kernel::from_descriptor_file(folder.path().join("wide.toml"));
        let kernel = device.load(&Entry::new(&source).unwrap().program, &LoadOptions::new());
        let row = |value: f32| value.to_le_bytes().repeat(8);
        let out = device.zeroed(32).unwrap();
        let mut arguments = Arguments::new().scalar("n", 1).tensor("out", &out);
        for i in 0..40 {
            arguments = arguments.tensor(&format!("x{i}"), &device.upload(&row(i as f32)).unwrap());
        }
        spy::calls();
        let launch = kernel.unwrap().bind(&arguments.scalar("s0", 1000)).unwrap();
        assert!(!spy::calls().contains(&"vkQueueSubmit"));

        let commands = application.begin();
        // SAFETY: the command buffer is recording, and the stream is released after the wait.
        unsafe {
            let mut stream = device.adopt_stream(commands.as_raw()).unwrap();
            stream.launch(&[launch]).unwrap();
            assert!(!spy::calls().contains(&"vkDestroyBuffer"));
            application.submit(commands);
            stream.release();
        }
        let sum: i32 = (0..40).map(|i| i * (i + 1)).sum();
        assert_eq!(out.download().unwrap(), row((sum + 41 * 1000) as f32));
    });
}

#[test]
fn a_manifest_whose_table_is_unsound_is_refused() {
    let made = tempfile::tempdir().unwrap();
    let (folder, path) = (made.path(), made.path().join("manifest.json"));
    wide::write(folder, 20, 0);
    finish(&mut tilekiln(folder, "build wide.toml --target spirv-portable --out ."), 0);
    let sound = json(&path);
    let read = |change: fn(&mut Value)| {
        let mut manifest = sound.clone();
        change(&mut manifest["kernels"][0]["binaries"][0]["abi"]);
        std::fs::write(&path, manifest.to_string()).unwrap();
        // SAFETY: our compiler wrote these binaries.
        unsafe { Library::open(folder) }?.program("wide")?.binary("spirv-portable", Numerics::Fast)
    };
    read(|_| ()).unwrap();
    let changes: [fn(&mut Value); 5] = [
        |abi| abi["table_bytes"] = 0.into(),
        |abi| abi["table_bytes"] = 8.into(),
        |abi| abi["table_bytes"] = u32::MAX.into(),
        |abi| abi["arguments"][0]["in_table"] = true.into(),
        |abi| abi["arguments"][0]["kind"] = "weights".into(),
    ];
    for change in changes {
        assert!(read(change).unwrap_err().to_string().contains("ABI does not agree"));
    }
}
