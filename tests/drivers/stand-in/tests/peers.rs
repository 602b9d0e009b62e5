//! The part of the CUDA driver that only the benchmark's peers call.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use tilekiln_stand_in as _;

unsafe extern "C" {
    safe fn cuInit(flags: u32) -> i32;
    safe fn cuDeviceGet(device: &mut i32, number: i32) -> i32;
    safe fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32) -> i32;
    safe fn cuDevicePrimaryCtxRetain(context: &mut u64, device: i32) -> i32;
    safe fn cuCtxSetCurrent(context: u64) -> i32;
    fn cuModuleLoadData(module: &mut u64, text: *const c_char) -> i32;
    fn cuModuleGetFunction(function: &mut u64, module: u64, name: *const c_char) -> i32;
    safe fn cuFuncSetAttribute(function: u64, attribute: i32, value: i32) -> i32;
    safe fn cuMemAlloc_v2(address: &mut u64, bytes: usize) -> i32;
    safe fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: u64) -> i32;
    safe fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: u64) -> i32;
    fn cuMemcpyDtoHAsync_v2(to: &mut [u32; 2], from: u64, bytes: usize, stream: u64) -> i32;
    safe fn cuStreamCreate(stream: &mut u64, flags: u32) -> i32;
    safe fn cuStreamBeginCapture_v2(stream: u64, mode: i32) -> i32;
    safe fn cuStreamEndCapture(stream: u64, graph: &mut u64) -> i32;
    safe fn cuGraphInstantiateWithFlags(instance: &mut u64, graph: u64, flags: u64) -> i32;
    safe fn cuGraphLaunch(instance: u64, stream: u64) -> i32;
    #[rustfmt::skip]
    fn cuLaunchKernel(
        function: u64,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        x: u32,
        y: u32,
        z: u32,
        shared_bytes: u32,
        stream: u64,
        parameters: &[&u64; 2],
        extra: usize,
    ) -> i32;
}

const ADD: &CStr = c".version 8.0
.target sm_89
.address_size 64
.visible .entry add(.param .u32 term, .param .u64 sum) {
    .reg .b32 r<2>;
    .reg .b64 at;
    ld.param.u32 r0, [term];
    ld.param.u64 at, [sum];
    ld.global.u32 r1, [at];
    add.u32 r1, r1, r0;
    st.global.u32 [at], r1;
    ret;
}";
const INVALID_VALUE: i32 = 1;
const MULTIPROCESSOR_COUNT: i32 = 16;
const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;

#[track_caller]
fn get<T: Default>(call: impl FnOnce(&mut T) -> i32) -> T {
    let mut value = T::default();
    assert_eq!(call(&mut value), 0);
    value
}

#[test]
fn a_captured_graph_runs_when_it_is_launched_and_its_kernels_are_counted() {
    let counts = tempfile::NamedTempFile::new().unwrap();
    // SAFETY: this is the program's only test, so no other thread reads the environment.
    unsafe {
        std::env::set_var("STAND_IN_CUDA", "sm_89");
        std::env::set_var("STAND_IN_MULTIPROCESSORS", "6");
        std::env::set_var("STAND_IN_COUNTS", counts.path());
    }
    assert_eq!(cuInit(0), 0);
    let device = get(|it| cuDeviceGet(it, 0));
    assert_eq!(get(|it| cuDeviceGetAttribute(it, MULTIPROCESSOR_COUNT, device)), 6);
    assert_eq!(cuCtxSetCurrent(get(|it| cuDevicePrimaryCtxRetain(it, device))), 0);
    // SAFETY: both strings end with a zero.
    let add = unsafe {
        let module = get(|it| cuModuleLoadData(it, ADD.as_ptr()));
        get(|it| cuModuleGetFunction(it, module, c"add".as_ptr()))
    };
    let (words, stream) = (get(|it| cuMemAlloc_v2(it, 8)), get(|it| cuStreamCreate(it, 1)));
    // SAFETY: the kernel has two parameters, of at most 8 bytes.
    let launch =
        || unsafe { cuLaunchKernel(add, 3, 1, 1, 1, 1, 1, 60_000, stream, &[&5, &words], 0) };
    // SAFETY: two words take 8 bytes.
    let read = || get(|it| unsafe { cuMemcpyDtoHAsync_v2(it, words, 8, stream) });

    assert_eq!(launch(), INVALID_VALUE);
    assert_eq!(cuFuncSetAttribute(add, MAX_DYNAMIC_SHARED_BYTES, 60_000), 0);
    assert_eq!([cuMemsetD8Async(words, 1, 8, stream), cuStreamBeginCapture_v2(stream, 0)], [0; 2]);
    assert_eq!([cuMemcpyDtoDAsync_v2(words + 4, words, 4, stream), launch()], [0; 2]);
    let graph = get(|it| cuStreamEndCapture(stream, it));
    let instance = get(|it| cuGraphInstantiateWithFlags(it, graph, 0));
    assert_eq!(read(), [0x0101_0101; 2]);
    assert_eq!([cuGraphLaunch(instance, stream), cuGraphLaunch(instance, stream)], [0; 2]);
    assert_eq!(read(), [30, 15].map(|sum| 0x0101_0101 + sum));

    let lines = std::fs::read_to_string(counts).unwrap();
    assert_eq!(lines.lines().count(), 2);
    for line in lines.lines() {
        let launch: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!(
            (&launch["kernel"], &launch["instructions"]["global"]),
            (&"add".into(), &6.into())
        );
        assert_eq!([&launch["global_read_bytes"], &launch["global_written_bytes"]], [12, 12]);
    }
}
