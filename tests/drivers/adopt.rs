//! The runtime on an application's CUDA context or HIP device, memory and streams.

#![allow(unsafe_code)]

use super::Outcome;
use super::application::{Application, place};
use super::library::{in_own_process, program};
use super::tiny::{doubling, halves, refused};
use std::path::Path;
use tilekiln::nr;
use tilekiln_runtime::{Device, ErrorKind, LoadOptions};

/// Of 20 rows of `tiny`.
const BYTES: u64 = 640;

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
    let mut stream = application.stream(&device);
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
    application.finish(stream);
    let from = application.arena + 16 + BYTES;
    application.call("cuMemcpyDtoH_v2 hipMemcpyDtoH", &[place(&mut values[0]), from, BYTES]);
    assert_eq!(values, halves(320, |index| if index < 4 { 1000 + 2 * index } else { 4 * index }));
    application.end();
}

/// A second free or release of what was adopted would be a misuse.
pub fn is_clean(outcome: Option<Outcome>) {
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
        let launches = vec!["cuLaunchKernel"; session.launches().len()];
        assert_eq!(calls, [words, vec!["cuStreamIsCapturing"], launches].concat());
        let mut graph = 0u64;
        application.call("cuStreamEndCapture", &[application.stream, place(&mut graph)]);
        application.call("cuGraphDestroy", &[graph]);
        // SAFETY: the work never began.
        unsafe { stream.release() };
        drop((session, network, device));
        application.end();
    }));
}
