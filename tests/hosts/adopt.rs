//! The runtime on an application's device, memory and command buffers.

use super::application::{Application, Instance};
use super::tiny::{doubling, halves, refused};
use super::{ROOT, documented, spy, validated};
use ash::vk::{self, Handle};
use std::process::Command;
use std::sync::Arc;
use tilekiln::nr;
use tilekiln_cli::catalog::Entry;
use tilekiln_runtime::ErrorKind::{Failed, Invalid, Unsupported};
use tilekiln_runtime::{Buffer, Device, GraphBuilder, Kernel, LoadOptions, Result};
use tilekiln_runtime::{VulkanDevice, Weights};

const BARRIER: &str = "vkCmdPipelineBarrier";
const DISPATCH: &str = "vkCmdDispatchBase";
/// Of 20 rows of `tiny`.
const BYTES: usize = 640;

/// Runs the calling test again under the validation layer, which the environment chooses.
pub fn in_own_process(work: fn(&Instance)) {
    const VARIABLE: &str = "TILEKILN_TEST_VALIDATED";
    if std::env::var_os(VARIABLE).is_some() {
        return work(&Instance::new());
    }
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--include-ignored", "--nocapture", "--exact"]).env(VARIABLE, "1");
    assert!(validated(test.arg(std::thread::current().name().unwrap())).contains("1 passed"));
}

pub fn share(instance: &Instance) -> (Application<'_>, Device) {
    // SAFETY: the handles are alive, and each test drops the device before the application.
    let shared =
        unsafe { documented::share(&instance.entry, &instance.handle, instance.physical, 0) };
    let (own, device) = shared.unwrap();
    (Application::new(instance, own), device)
}

fn tiny(device: &Device, options: &LoadOptions) -> Result<Kernel> {
    let source =
        tilekiln_dsl::Kernel::from_descriptor_file(format!("{ROOT}/tests/drivers/tiny.toml"));
    device.load(&Entry::new(&source).unwrap().program, options)
}

fn part(device: &Device, application: &Application, offset: usize, bytes: usize) -> Result<Buffer> {
    // SAFETY: the tests' ranges are inside the arena.
    unsafe { device.adopt_buffer(application.address + offset as u64, bytes, ()) }
}

#[test]
fn a_graph_is_cleared_in_the_applications_commands() {
    in_own_process(|instance| {
        let (application, device) = share(instance);
        let kernel = tiny(&device, &LoadOptions::new()).unwrap();
        let mut graph = GraphBuilder::new(&device);
        let (cleared, out) = (graph.cleared(BYTES + 1).unwrap(), graph.persistent(BYTES).unwrap());
        graph.push(doubling(&kernel, &cleared, &out).unwrap()).unwrap();
        let mut graph = graph.build().unwrap();
        cleared.write(0, &[0x3c; BYTES + 1]).unwrap();
        out.write(0, &[1; BYTES]).unwrap();
        let commands = application.begin();
        // SAFETY: the command buffer is recording, and the stream is released after the wait.
        unsafe {
            let mut stream = device.adopt_stream(commands.as_raw()).unwrap();
            graph.enqueue(&mut stream).unwrap();
            application.submit(commands);
            stream.release();
        }
        assert_eq!(cleared.download().unwrap(), [0; BYTES + 1]);
        assert_eq!(out.download().unwrap(), [0; BYTES]);
    });
}

#[test]
fn launches_join_the_applications_commands_and_outlive_their_handles() {
    in_own_process(|instance| {
        let (mut application, device) = share(instance);
        let kernel = tiny(&device, &LoadOptions::new()).unwrap();
        assert_eq!(kernel.target(), Some("spirv-lavapipe"));
        let (owner, middle) = (Arc::new(()), device.zeroed(BYTES).unwrap());
        // SAFETY: the range is inside the arena.
        let input = unsafe { device.adopt_buffer(application.address + 16, BYTES, owner.clone()) };
        let output = part(&device, &application, 16 + BYTES, BYTES).unwrap();
        let first = doubling(&kernel, &input.unwrap(), &middle).unwrap();
        let second = doubling(&kernel, &middle, &output).unwrap();

        let commands = application.begin();
        spy::calls();
        // SAFETY: the command buffer is recording, and nothing else runs.
        let mut stream = unsafe { device.adopt_stream(commands.as_raw()) }.unwrap();
        stream.launch(&[first]).unwrap();
        stream.write(&[(&middle, &halves(2, |index| 500 + index))]).unwrap();
        stream.launch(&[second]).unwrap();
        drop((device, kernel, middle, output));
        let each = [DISPATCH, "vkCmdUpdateBuffer", DISPATCH].map(|call| [BARRIER, call, BARRIER]);
        assert_eq!(spy::calls(), each.concat(), "nothing is copied, submitted or destroyed");

        // The input is read when the commands run, and not when they are recorded.
        application.arena()[16..][..BYTES].copy_from_slice(&halves(320, |index| index));
        application.submit(commands);
        let expected = halves(320, |index| if index < 2 { 1000 + 2 * index } else { 4 * index });
        assert_eq!(
            application.arena()[16 + BYTES..][..BYTES + 16],
            [expected, vec![0; 16]].concat()
        );

        assert_eq!((spy::calls().len(), Arc::strong_count(&owner)), (3, 2));
        // SAFETY: the submission has ended.
        unsafe { stream.release() };
        let mut destroyed = spy::calls();
        destroyed.sort_unstable();
        // Two sets of weights, `middle` and the kernel; and not the device or the arena.
        assert_eq!(destroyed, [&["vkDestroyBuffer"; 3][..], &["vkDestroyPipeline"]].concat());
        assert_eq!(Arc::strong_count(&owner), 1);
    });
}

#[test]
fn lack_of_memory_and_a_lost_device_name_the_kernel() {
    in_own_process(|instance| {
        let (_application, device) = share(instance);
        let kernel = tiny(&device, &LoadOptions::new()).unwrap();
        let [from, to] = [BYTES; 2].map(|bytes| device.zeroed(bytes).unwrap());
        let launch = doubling(&kernel, &from, &to).unwrap();
        spy::fail("vkAllocateMemory", vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        let packed = kernel.pack(Weights::Tensors(&[("w", &[0; 512])]));
        refused(packed, Failed, &["tiny", "VK_ERROR_OUT_OF_DEVICE_MEMORY"]);
        spy::fail("vkQueueSubmit", vk::Result::ERROR_DEVICE_LOST);
        refused(launch.run(), Failed, &["tiny", "VK_ERROR_DEVICE_LOST"]);
    });
}

#[test]
fn adopted_buffers_are_checked_as_any_other() {
    in_own_process(|instance| {
        let (application, device) = share(instance);
        let kernel = tiny(&device, &LoadOptions::new()).unwrap();
        let at = |offset, bytes| part(&device, &application, offset, bytes);
        let from = at(1024, BYTES).unwrap();
        let to = |offset, bytes| doubling(&kernel, &from, &at(offset, bytes)?);
        for apart in [1024 - BYTES, 1024 + BYTES] {
            to(apart, BYTES).unwrap();
        }
        for overlapping in [1040 - BYTES, 1024, 1008 + BYTES] {
            refused(to(overlapping, BYTES), Invalid, &["`out` shares a buffer with `x`"]);
        }
        refused(to(0, 4096), Invalid, &["`out` shares a buffer with `x`"]);
        refused(to(4096, BYTES - 1), Invalid, &["640 bytes, but its buffer has 639"]);
        refused(to(4096, 0), Invalid, &["640 bytes, but its buffer has 0"]);
        refused(at(8, BYTES), Invalid, &["a multiple of 16"]);
        refused(at(0, usize::MAX), Invalid, &["no range of device memory"]);
        refused(from.download(), Unsupported, &["copy it with your own API"]);
        refused(from.write(0, &[0]), Unsupported, &["copy it with your own API"]);

        let opened = Device::open("vulkan").unwrap();
        refused(
            part(&opened, &application, 0, 16),
            Unsupported,
            &["shares nothing with its caller"],
        );
        let foreign = opened.zeroed(BYTES).unwrap();
        refused(doubling(&kernel, &from, &foreign), Invalid, &["another device"]);
        let elsewhere = tiny(&opened, &LoadOptions::new()).unwrap();
        refused(doubling(&elsewhere, &from, &foreign), Invalid, &["another device"]);

        // SAFETY: a null handle is refused, and the other is recording.
        let [null, stream] =
            [0, application.begin().as_raw()].map(|it| unsafe { device.adopt_stream(it) });
        refused(null, Invalid, &["the command buffer is null"]);
        let (mut stream, own) = (stream.unwrap(), device.zeroed(8).unwrap());
        let launch = doubling(&elsewhere, &opened.zeroed(BYTES).unwrap(), &foreign).unwrap();
        spy::calls();
        refused(stream.launch(&[launch]), Invalid, &["another device"]);
        refused(stream.write(&[(&foreign, &[0; 4])]), Invalid, &["another device"]);
        refused(stream.write(&[(&from, &[0; 4])]), Unsupported, &["your own API"]);
        refused(stream.write(&[(&own, &[0; 4]), (&own, &[0; 6])]), Invalid, &["a multiple of 4"]);
        refused(stream.write(&[(&own, &[0; 12])]), Invalid, &["not inside"]);
        assert_eq!(spy::calls(), [""; 0]);
    });
}

#[test]
fn only_enabled_features_are_used() {
    in_own_process(|instance| {
        // SAFETY: the instance is alive.
        let mut enabled = unsafe { instance.gpu().features() }.unwrap();
        enabled.extensions.retain(|name| !name.to_string_lossy().contains("cooperative_matrix"));
        assert!(enabled.features.contains("cooperativeMatrix"), "it is void without its extension");
        assert!(enabled.features.remove("subgroupSizeControl"));
        let mut application = Application::new(instance, instance.device(&enabled));
        let (handles, owner) = (application.handles(), Arc::new(()));
        // SAFETY: the device has just these features, and outlives all that is made here.
        let adopt = |handles, enabled: &_| unsafe {
            Device::adopt_vulkan(&handles, enabled, owner.clone())
        };
        let device = adopt(handles, &enabled).unwrap();
        assert!(!device.description().features.contains("subgroupSizeControl"));
        let matrices = LoadOptions::new().target("spirv-lavapipe");
        refused(tiny(&device, &matrices), Unsupported, &["matrix step"]);
        let kernel = tiny(&device, &LoadOptions::new()).unwrap();
        assert_eq!(kernel.target(), Some("spirv-portable"));

        // The calls that wait use the application's queue.
        application.arena()[..BYTES].copy_from_slice(&halves(320, |index| index));
        let output = device.zeroed(BYTES).unwrap();
        let input = part(&device, &application, 0, BYTES).unwrap();
        doubling(&kernel, &input, &output).unwrap().run().unwrap();
        assert_eq!(output.download().unwrap(), halves(320, |index| 2 * index));
        drop((device, kernel, input));
        assert_eq!(Arc::strong_count(&owner), 2);
        drop(output);
        assert_eq!(Arc::strong_count(&owner), 1);

        let VulkanDevice { gpu, device: own, queue, .. } = handles;
        refused(adopt(VulkanDevice::new(gpu, own, 0, 0), &enabled), Invalid, &["queue is null"]);
        refused(adopt(VulkanDevice::new(gpu, own, queue, 9), &enabled), Invalid, &["family 9"]);
        refused(adopt(handles, &Default::default()), Unsupported, &["bufferDeviceAddress is not"]);
    });
}

#[test]
#[ignore = "lavapipe is slow to compile the network"]
fn a_frame_and_its_mean_need_no_atomic_sums_of_floats() {
    in_own_process(|instance| {
        // SAFETY: the instance is alive.
        let mut enabled = unsafe { instance.gpu().features() }.unwrap();
        assert!(enabled.features.remove("shaderBufferFloat32AtomicAdd"));
        let application = Application::new(instance, instance.device(&enabled));
        // SAFETY: the device has just these features, and outlives all that is made here.
        let device = unsafe { Device::adopt_vulkan(&application.handles(), &enabled, ()) }.unwrap();
        let mut settings = nr::Settings::new(nr::Size::new(36, 33));
        settings.field = Some(nr::Size::new(48, 48));
        let mut network = nr::Network::new(&device, nr::Weights::synthetic(1), LoadOptions::new());
        let mut session = network.session(&settings).unwrap();
        session.input().write(0, &[51; 36 * 33 * 4]).unwrap();
        session.run(&nr::Frame::default()).unwrap();
        assert!((session.mean_luma().unwrap() - 0.2).abs() < 1e-5);
    });
}

#[test]
#[ignore = "lavapipe is slow to compile the network"]
fn two_nr_frames_in_one_command_buffer_equal_two_runs() {
    in_own_process(|instance| {
        let (mut application, device) = share(instance);
        let mut settings = nr::Settings::new(nr::Size::new(36, 33));
        (settings.field, settings.motion) =
            (Some(nr::Size::new(48, 48)), Some(nr::Size::new(1, 1)));
        let bytes = 36 * 33 * 4;
        let picture = Vec::from_iter((0..bytes).map(|index| (index * 7 % 251) as u8));
        let mut frames = [nr::Frame::default(); 2];
        (frames[1].seed, frames[1].controls.tone) = (5, 0.5);
        let mut network = nr::Network::new(&device, nr::Weights::synthetic(1), LoadOptions::new());
        let mut waiting = network.session(&settings).unwrap();
        waiting.input().write(0, &picture).unwrap();
        let expected = frames.map(|frame| {
            waiting.run(&frame).unwrap();
            waiting.output().download().unwrap()
        });
        assert!(expected[0] != expected[1]);

        application.arena()[..bytes].copy_from_slice(&picture);
        let ranges = [0, bytes as u64].map(|offset| (application.address + offset, bytes));
        let commands = application.begin();
        // SAFETY: the ranges are inside the arena, and the streams are released after the wait.
        unsafe {
            let mut session = documented::open(&device, &mut network, &settings, ranges).unwrap();
            spy::calls();
            let streams = frames
                .map(|frame| documented::record(&device, &mut session, &frame, commands).unwrap());
            let is_recorded = |call: &&str| [BARRIER, DISPATCH, "vkCmdUpdateBuffer"].contains(call);
            assert!(spy::calls().iter().all(is_recorded));
            drop((session, waiting, network, device));
            application.submit(commands);
            streams.into_iter().for_each(|stream| stream.release());
        }
        assert!(application.arena()[bytes..][..bytes] == expected[1]);
    });
}
