//! Recorded launches as CUDA and HIP graphs, on the default stream and on an application's.

#![allow(unsafe_code)]

use super::adopt::is_clean;
use super::application::{Application, place};
use super::library::{in_process_with, named};
use super::tiny::refused;
use super::{Outcome, finish, tilekiln};
use std::path::Path;
use tilekiln::nr;
use tilekiln_runtime::{Arguments, Buffer, Device, ErrorKind, GraphBuilder, Kernel, Launch};
use tilekiln_runtime::{LoadOptions, Recording, Stream};

const PAIR: &str = "tests/drivers/pair.toml";
const BYTES: usize = 32;

/// Runs `work` on CUDA and on HIP.
fn on_both(folder: &Path, work: impl Fn(&Application, &Kernel)) {
    for is_hip in [false, true] {
        let application = Application::new(is_hip);
        let program = named(folder, "pair");
        work(&application, &application.adopt().load(&program, &LoadOptions::new()).unwrap());
        application.end();
    }
}

fn in_own_process(work: fn(&Path)) -> Option<Outcome> {
    in_process_with(PAIR, &[], work)
}

/// Of graph launches, kernel launches, instantiations and recorded events.
pub fn counts(application: &Application, work: impl FnOnce()) -> [usize; 4] {
    let calls = application.calls(work);
    ["GraphLaunch", "LaunchKernel", "GraphInstantiate", "EventRecord"]
        .map(|name| calls.iter().filter(|call| call.contains(name)).count())
}

fn words(value: i32) -> Vec<u8> {
    value.to_le_bytes().repeat(BYTES / 4)
}

fn step(kernel: &Kernel, gain: i32, [x, y, out]: [&Buffer; 3]) -> Launch {
    let arguments = Arguments::new().scalar("gain", gain).tensor("x", x).tensor("y", y);
    kernel.bind(&arguments.tensor("out", out)).unwrap()
}

/// Frames of three launches that read a value of their own, and keep their history in two buffers
/// by turns. So even and odd frames are two recordings, which also differ in a scalar.
struct Frames {
    recordings: [Recording; 2],
    value: Buffer,
    history: [Buffer; 2],
    /// What the last frame should have left.
    expected: i32,
}

impl Frames {
    fn new(kernel: &Kernel) -> Frames {
        let device = kernel.device();
        let [value, a, b, even, odd] = [(); 5].map(|()| device.zeroed(BYTES).unwrap());
        let recordings = [(2, &odd, &even), (5, &even, &odd)].map(|(gain, last, next)| {
            let steps =
                [(gain, [&value, last, &a]), (3, [&a, &value, &b]), (7, [&value, &b, next])];
            device.record(steps.map(|(gain, buffers)| step(kernel, gain, buffers)).into()).unwrap()
        });
        Frames { recordings, value, history: [even, odd], expected: 0 }
    }

    /// The frame's value, and its recording.
    fn next(&mut self, frame: usize) -> (Vec<u8>, &mut Recording) {
        let (value, gain) = (10 + frame as i32, [2, 5][frame % 2]);
        self.expected = 7 * value + 3 * (gain * value + self.expected) + value;
        (words(value), &mut self.recordings[frame % 2])
    }

    fn run(&mut self, frame: usize, how: fn(&mut Recording)) {
        let buffer = self.value.clone();
        let (value, recording) = self.next(frame);
        buffer.write(0, &value).unwrap();
        how(recording);
        self.check(frame);
    }

    fn enqueue(&mut self, frame: usize, stream: &mut Stream) {
        let buffer = self.value.clone();
        let (value, recording) = self.next(frame);
        stream.write(&[(&buffer, &value)]).unwrap();
        stream.replay(recording).unwrap();
    }

    fn check(&self, frame: usize) {
        assert_eq!(self.history[frame % 2].download().unwrap(), words(self.expected), "{frame}");
    }
}

fn untimed(recording: &mut Recording) {
    recording.run().unwrap();
}

#[test]
fn a_recording_is_one_graph_from_its_second_run_and_only_times_take_events() {
    is_clean(in_own_process(|folder| {
        on_both(folder, |application, kernel| {
            let mut frames = Frames::new(kernel);
            let timed: fn(&mut Recording) = |it| assert_eq!(it.run_timed().unwrap().len(), 3);
            let unrecorded: fn(&mut Recording) =
                |it| it.launches()[0].kernel().device().run_untimed(it.launches()).unwrap();
            let rows = [
                (untimed as _, [0, 3, 0, 0]),
                (untimed as _, [1, 0, 1, 0]),
                (timed, [0, 3, 0, 4]),
                (unrecorded, [0, 3, 0, 0]),
                (untimed as _, [1, 0, 0, 0]),
            ];
            for (frame, (how, expected)) in rows.iter().flat_map(|&row| [row; 2]).enumerate() {
                assert_eq!(counts(application, || frames.run(frame, how)), expected, "{frame}");
            }

            let first = frames.recordings[0].launches()[..1].to_vec();
            let mut lone = kernel.device().record(first).unwrap();
            assert_eq!(
                counts(application, || (0..3).for_each(|_| untimed(&mut lone))),
                [0, 3, 0, 0]
            );
        });
    }));
}

/// The stand-in runs nothing before the wait, and refuses to free what queued work uses.
#[test]
fn frames_in_flight_on_a_stream_keep_their_values_and_their_graphs() {
    is_clean(in_own_process(|folder| {
        on_both(folder, |application, kernel| {
            let (mut frames, mut stream) =
                (Frames::new(kernel), application.stream(kernel.device()));
            let all = || (0..7).for_each(|frame| frames.enqueue(frame, &mut stream));
            assert_eq!(counts(application, all), [5, 6, 2, 0]);
            let calls = application.calls(|| frames.enqueue(7, &mut stream));
            let is_plain =
                |call: &&String| !call.contains("Memset") && !call.contains("IsCapturing");
            let rest: Vec<_> = calls.iter().filter(is_plain).collect();
            assert!(matches!(rest[..], [only] if only.ends_with("GraphLaunch")), "{rest:?}");

            let Frames { recordings, history, expected, .. } = frames;
            assert_eq!(application.calls(|| drop(recordings)), [""; 0]);
            application.finish(stream);
            assert_eq!(history[1].download().unwrap(), words(expected));
        });
    }));
}

#[test]
fn a_stream_that_is_capturing_gets_the_launches_and_no_graph() {
    is_clean(in_own_process(|folder| {
        on_both(folder, |application, kernel| {
            let (mut frames, mut stream) =
                (Frames::new(kernel), application.stream(kernel.device()));
            (0..4).for_each(|frame| frames.run(frame, untimed));
            application
                .call("cuStreamBeginCapture_v2 hipStreamBeginCapture", &[application.stream, 0]);
            let both = || (4..6).for_each(|frame| frames.enqueue(frame, &mut stream));
            assert_eq!(counts(application, both), [0, 6, 0, 0]);
            let [mut graph, mut instance] = [0u64; 2];
            let end = [application.stream, place(&mut graph)];
            application.call("cuStreamEndCapture hipStreamEndCapture", &end);
            let instantiate = "cuGraphInstantiateWithFlags hipGraphInstantiateWithFlags";
            application.call(instantiate, &[place(&mut instance), graph, 0]);
            application.call("cuGraphLaunch hipGraphLaunch", &[instance, application.stream]);
            frames.check(5);
            application.call("cuGraphExecDestroy hipGraphExecDestroy", &[instance]);
            application.call("cuGraphDestroy hipGraphDestroy", &[graph]);
            application.finish(stream);
            assert_eq!(counts(application, || frames.run(6, untimed)), [1, 0, 0, 0]);
        });
    }));
}

#[test]
fn making_a_graph_does_not_invalidate_the_capture_of_another_stream() {
    is_clean(in_own_process(|folder| {
        on_both(folder, |application, kernel| {
            let (mut frames, mut stream) =
                (Frames::new(kernel), application.stream(kernel.device()));
            let [mut other, mut graph] = [0u64; 2];
            application.call("cuStreamCreate hipStreamCreateWithFlags", &[place(&mut other), 1]);
            application.call("cuStreamBeginCapture_v2 hipStreamBeginCapture", &[other, 0]);
            let all = || (0..3).for_each(|frame| frames.enqueue(frame, &mut stream));
            assert_eq!(counts(application, all), [1, 6, 1, 0]);
            application.call("cuStreamEndCapture hipStreamEndCapture", &[other, place(&mut graph)]);
            application.finish(stream);
            frames.check(2);
            application.call("cuGraphDestroy hipGraphDestroy", &[graph]);
            application.call("cuStreamDestroy_v2 hipStreamDestroy", &[other]);
        });
    }));
}

#[test]
fn a_driver_that_gives_no_graph_is_asked_once_and_gets_plain_launches() {
    let work = |folder: &Path| {
        on_both(folder, |application, kernel| {
            let mut frames = Frames::new(kernel);
            let calls = application.calls(|| (0..6).for_each(|frame| frames.run(frame, untimed)));
            let failing = std::env::var("STAND_IN_FAIL").unwrap();
            if failing.starts_with("hip") == application.is_hip {
                assert_eq!(calls.iter().filter(|&call| *call == failing).count(), 2);
                assert_eq!(calls.iter().filter(|call| call.ends_with("LaunchKernel")).count(), 18);
            }
        });
    };
    for call in [
        "cuThreadExchangeStreamCaptureMode",
        "cuGraphCreate",
        "cuGraphAddKernelNode",
        "hipGraphInstantiateWithFlags",
    ] {
        let outcome = in_process_with(PAIR, &[("STAND_IN_FAIL", call)], work);
        let Some(outcome) = outcome else { return };
        outcome.ended(0);
    }
}

#[test]
fn a_graph_that_fails_to_launch_names_its_kernels() {
    is_clean(in_process_with(PAIR, &[("STAND_IN_FAIL", "cuGraphLaunch")], |folder| {
        let open = || Device::open("cuda").unwrap();
        let kernel = open().load(&named(folder, "pair"), &LoadOptions::new()).unwrap();
        let [mut recording, _] = Frames::new(&kernel).recordings;
        recording.run().unwrap();
        let words = ["cuda:0: pair: cuGraphLaunch failed"];
        refused(recording.run(), ErrorKind::Failed, &words);
        for (device, kind, words) in [
            (kernel.device().clone(), ErrorKind::Failed, words),
            (open(), ErrorKind::Invalid, ["recorded on another device"]),
        ] {
            // SAFETY: the default stream always exists, and it is given no work.
            unsafe {
                let mut stream = device.adopt_stream(0).unwrap();
                refused(stream.replay(&mut recording), kind, &words);
                stream.release();
            }
        }
    }));
}

#[test]
fn a_launch_graph_is_cleared_before_each_run_on_either_stream() {
    is_clean(in_own_process(|folder| {
        on_both(folder, |application, kernel| {
            let mut graph = GraphBuilder::new(kernel.device());
            let one = kernel.device().upload(&words(1)).unwrap();
            let [sum, out] =
                [graph.cleared(BYTES + 1), graph.persistent(BYTES)].map(Result::unwrap);
            graph.push(step(kernel, 2, [&one, &sum, &out])).unwrap();
            graph.push(step(kernel, 3, [&out, &one, &sum])).unwrap();
            let (mut graph, mut stream) =
                (graph.build().unwrap(), application.stream(kernel.device()));
            for (run, expected) in
                [[0, 2, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0]].into_iter().enumerate()
            {
                sum.write(BYTES, &[9]).unwrap();
                let work = || if run == 1 { graph.run() } else { graph.enqueue(&mut stream) };
                assert_eq!(counts(application, || { work }().unwrap()), expected);
                assert_eq!(sum.download().unwrap(), [words(7), vec![0]].concat());
            }
            application.finish(stream);
        });
    }));
}

#[test]
fn a_plan_that_prints_times_makes_no_graph() {
    let run = "run tests/hosts/small.toml --device cuda";
    let outcome = finish(&mut tilekiln(["sm_89", ""], run));
    assert!(outcome.ended(0).log.contains("cuEventRecord") && !outcome.log.contains("Graph"));
}

#[test]
#[ignore = "emulates six NR frames"]
fn nr_frames_as_a_graph_equal_those_of_plain_launches() {
    is_clean(in_own_process(|_| {
        let application = Application::new(false);
        let (device, mut settings) =
            (application.adopt(), nr::Settings::new(nr::Size::new(35, 33)));
        (settings.field, settings.motion) =
            (Some(nr::Size::new(48, 48)), Some(nr::Size::new(1, 1)));
        let mut network = nr::Network::new(&device, nr::Weights::synthetic(1), LoadOptions::new());
        let [mut plain, mut replayed] = [(); 2].map(|()| network.session(&settings).unwrap());
        let (mut stream, launches) = (application.stream(&device), plain.launches().len());
        let (mut frame, mut last) = (nr::Frame::default(), Vec::new());
        let picture: Vec<u8> = (0..35 * 33 * 4).map(|at| (at * 7 % 251) as u8).collect();
        [&plain, &replayed].iter().for_each(|session| session.input().write(0, &picture).unwrap());
        for (seed, expected) in (0..).zip([[0, launches, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0]]) {
            (frame.seed, frame.controls.tone) = (seed, 0.3 * f64::from(seed));
            let timed = counts(&application, || drop(plain.run_timed(&frame).unwrap()));
            assert_eq!(timed, [0, launches, 0, launches + 1]);
            let work = || match seed {
                2 => replayed.enqueue(&frame, &mut stream).unwrap(),
                _ => replayed.run(&frame).unwrap(),
            };
            assert_eq!(counts(&application, work), expected);
            let result = replayed.result().download().unwrap();
            assert!(result == plain.result().download().unwrap() && result != last, "{seed}");
            last = result;
        }
        application.finish(stream);
        drop((plain, replayed, network, device));
        application.end();
    }));
}
