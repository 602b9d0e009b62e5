//! The runtime on an application's CUDA context or HIP device, memory and streams.

#![allow(unsafe_code)]

use super::Outcome;
use super::library::{in_own_process, program};
use super::tiny::{doubling, halves, refused};
use libloading::Library;
use std::path::Path;
use tilekiln::nr;
use tilekiln_runtime::{Buffer, Device, ErrorKind, LoadOptions};

/// Of 20 rows of `tiny`.
const BYTES: u64 = 640;

/// The application's own way to its driver. It works on the second device.
struct Application {
    library: Library,
    is_hip: bool,
    device: u64,
    context: u64,
    stream: u64,
    arena: u64,
}

fn place<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

impl Application {
    fn new(is_hip: bool) -> Application {
        // SAFETY: it is the stand-in.
        let library = unsafe { Library::new(std::env::var_os("TILEKILN_CUDA_DRIVER").unwrap()) };
        let library = library.unwrap();
        let own = Application { library, is_hip, device: 0, context: 0, stream: 0, arena: 0 };
        let [mut device, mut context, mut stream, mut arena] = [0u64; 4];
        own.call("cuInit hipInit", &[0]);
        own.call("cuDeviceGet -", &[place(&mut device), 1]);
        own.call("cuDevicePrimaryCtxRetain -", &[place(&mut context), device]);
        own.call("cuCtxSetCurrent hipSetDevice", &[if is_hip { 1 } else { context }]);
        own.call("cuStreamCreate hipStreamCreateWithFlags", &[place(&mut stream), 1]);
        own.call("cuMemAlloc_v2 hipMalloc", &[place(&mut arena), 1 << 16]);
        Application { device, context, stream, arena, ..own }
    }

    /// Calls CUDA's function or HIP's, unless that is `-`. All take only integers and pointers.
    fn call(&self, names: &str, given: &[u64]) {
        let name = names.split(' ').nth(self.is_hip.into()).unwrap();
        let [a, b, c] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        // SAFETY: such arguments travel in registers, where a function ignores any extra ones.
        let call = || unsafe {
            self.library.get::<extern "C" fn(u64, u64, u64) -> i32>(name.as_bytes()).unwrap()(
                a, b, c,
            )
        };
        assert!(name == "-" || call() == 0, "{name}");
    }

    fn adopt(&self) -> Device {
        // SAFETY: the context outlives the device.
        let adopt = || unsafe { Device::adopt_cuda(self.context, ()) };
        if self.is_hip { Device::open("hip:1") } else { adopt() }.unwrap()
    }

    fn part(&self, device: &Device, offset: u64, bytes: u64) -> Buffer {
        // SAFETY: the tests' ranges are inside the arena.
        unsafe { device.adopt_buffer(self.arena + offset, bytes as usize, ()) }.unwrap()
    }

    fn end(self) {
        self.call("cuMemFree_v2 hipFree", &[self.arena]);
        self.call("cuStreamDestroy_v2 hipStreamDestroy", &[self.stream]);
        self.call("cuCtxSetCurrent hipSetDevice", &[0]);
        self.call("cuDevicePrimaryCtxRelease_v2 -", &[self.device]);
        // The runtime goes on using the stand-in, which reports leaks when the process ends.
        std::mem::forget(self.library);
    }

    /// What the driver was asked during `work`, but for changes of the current device. All that
    /// was queued must be on the application's stream.
    fn calls(&self, work: impl FnOnce()) -> Vec<String> {
        let log = || std::fs::read_to_string(std::env::var_os("STAND_IN_LOG").unwrap()).unwrap();
        let start = log().len();
        work();
        let (log, own) = (log().split_off(start), format!("stream {}", self.stream));
        let is_switch = |line: &str| line.contains("Current") || line.ends_with("etDevice");
        let lines = log.lines().filter(|&line| line != own && !is_switch(line));
        lines.map(|line| line.trim_start_matches("call ").into()).collect()
    }
}

fn launches_on_the_stream(folder: &Path, is_hip: bool) {
    let application = Application::new(is_hip);
    let device = application.adopt();
    assert_eq!(
        device.description().name,
        ["Stand-in sm_86", "Stand-in gfx1100"][usize::from(is_hip)]
    );
    let kernel = device.load(&program(folder), &LoadOptions::new()).unwrap();
    let [input, output] = [16, 16 + BYTES].map(|offset| application.part(&device, offset, BYTES));
    let (middle, mut values) = (device.zeroed(BYTES as usize).unwrap(), halves(320, |index| index));
    application.call(
        "cuMemcpyHtoD_v2 hipMemcpyHtoD",
        &[application.arena + 16, place(&mut values[0]), BYTES],
    );
    let [first, second] = [doubling(&kernel, &input, &middle), doubling(&kernel, &middle, &output)]
        .map(Result::unwrap);
    // SAFETY: the stream is this device's, and is waited for before the release.
    let mut stream = unsafe { device.adopt_stream(application.stream) }.unwrap();
    let calls = application.calls(|| {
        stream.launch(&[first]).unwrap();
        stream.write(&[(&middle, &halves(4, |index| 500 + index))]).unwrap();
        stream.launch(&[second]).unwrap();
        drop((device, kernel, input, middle, output));
    });
    let (launch, set) = match is_hip {
        false => ("cuLaunchKernel", "cuMemsetD32Async"),
        true => ("hipModuleLaunchKernel", "hipMemsetD32Async"),
    };
    assert_eq!(calls, [launch, set, set, launch]);
    application.call("cuStreamSynchronize hipStreamSynchronize", &[application.stream]);
    // SAFETY: the stream is idle.
    unsafe { stream.release() };
    let from = application.arena + 16 + BYTES;
    application.call("cuMemcpyDtoH_v2 hipMemcpyDtoH", &[place(&mut values[0]), from, BYTES]);
    assert_eq!(values, halves(320, |index| if index < 4 { 1000 + 2 * index } else { 4 * index }));
    application.end();
}

/// A second free or release of what was adopted would be a misuse.
fn is_clean(outcome: Option<Outcome>) {
    outcome.inspect(|outcome| _ = outcome.ended(0));
}

#[test]
fn cuda_launches_on_the_applications_stream() {
    is_clean(in_own_process(|folder| {
        // SAFETY: a null context is refused.
        refused(unsafe { Device::adopt_cuda(0, ()) }, ErrorKind::Invalid, &["context is null"]);
        launches_on_the_stream(folder, false);
    }));
}

#[test]
fn hip_launches_on_the_applications_stream() {
    is_clean(in_own_process(|folder| launches_on_the_stream(folder, true)));
}

#[test]
fn a_stream_that_is_dropped_frees_nothing() {
    let Some(outcome) = in_own_process(|_| {
        let device = Device::open("cuda").unwrap();
        // SAFETY: the default stream always exists.
        let mut stream = unsafe { device.adopt_stream(0) }.unwrap();
        stream.write(&[(&device.zeroed(4).unwrap(), &[1; 4])]).unwrap();
    }) else {
        return;
    };
    assert_eq!(outcome.logged("misuse"), [""; 0]);
    assert_eq!(outcome.logged("leak"), ["an allocation", "a context"]);
}

/// The stand-in refuses to wait on a stream that captures, and runs none of its work.
#[test]
fn an_nr_frame_can_be_captured_in_a_graph() {
    is_clean(in_own_process(|_| {
        let application = Application::new(false);
        let (device, settings) = (application.adopt(), nr::Settings::new(nr::Size::new(40, 40)));
        let mut network = nr::Network::new(&device, nr::Weights::synthetic(1), LoadOptions::new());
        let pixels = |output_bytes| {
            let mut pixels = nr::Pixels::default();
            pixels.input = Some(application.part(&device, 0, 6400));
            pixels.output = Some(application.part(&device, 6400, output_bytes));
            pixels
        };
        let short = network.session_on(&settings, pixels(6399));
        refused(short, ErrorKind::Invalid, &["the output takes 6400 bytes"]);
        let mut session = network.session_on(&settings, pixels(6400)).unwrap();
        application.call("cuStreamBeginCapture_v2", &[application.stream, 0]);
        // SAFETY: the stream is this device's, and the graph is destroyed before the release.
        let mut stream = unsafe { device.adopt_stream(application.stream) }.unwrap();
        let calls =
            application.calls(|| session.enqueue(&Default::default(), &mut stream).unwrap());
        // The controls, the seed, the exposure, the motion's scale and whether there is history.
        let words = vec!["cuMemsetD32Async"; 3 + 1 + 1 + 2 + 1];
        assert_eq!(calls, [words, vec!["cuLaunchKernel"; session.launches().len()]].concat());
        let mut graph = 0u64;
        application.call("cuStreamEndCapture", &[application.stream, place(&mut graph)]);
        application.call("cuGraphDestroy", &[graph]);
        // SAFETY: the work never began.
        unsafe { stream.release() };
        drop((session, network, device));
        application.end();
    }));
}
