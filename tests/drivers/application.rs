//! An application with a CUDA context or a HIP device, memory and a stream of its own.

#![allow(unsafe_code)]

use libloading::Library;
use tilekiln_runtime::{Buffer, Device, Stream};

/// The application's own way to its driver. It works on the second device.
pub struct Application {
    library: Library,
    pub is_hip: bool,
    device: u64,
    context: u64,
    pub stream: u64,
    pub arena: u64,
}

pub fn place<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

impl Application {
    pub fn new(is_hip: bool) -> Application {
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
    pub fn call(&self, names: &str, given: &[u64]) {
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

    pub fn adopt(&self) -> Device {
        // SAFETY: the context outlives the device.
        let adopt = || unsafe { Device::adopt_cuda(self.context, ()) };
        if self.is_hip { Device::open("hip:1") } else { adopt() }.unwrap()
    }

    pub fn part(&self, device: &Device, offset: u64, bytes: u64) -> Buffer {
        // SAFETY: the tests' ranges are inside the arena.
        unsafe { device.adopt_buffer(self.arena + offset, bytes as usize, ()) }.unwrap()
    }

    pub fn stream(&self, device: &Device) -> Stream {
        // SAFETY: the stream is this device's, and its work is only read after a wait.
        unsafe { device.adopt_stream(self.stream) }.unwrap()
    }

    pub fn finish(&self, stream: Stream) {
        self.call("cuStreamSynchronize hipStreamSynchronize", &[self.stream]);
        // SAFETY: the stream is idle.
        unsafe { stream.release() };
    }

    pub fn end(self) {
        self.call("cuMemFree_v2 hipFree", &[self.arena]);
        self.call("cuStreamDestroy_v2 hipStreamDestroy", &[self.stream]);
        self.call("cuCtxSetCurrent hipSetDevice", &[0]);
        self.call("cuDevicePrimaryCtxRelease_v2 -", &[self.device]);
        // The runtime goes on using the stand-in, which reports leaks when the process ends.
        std::mem::forget(self.library);
    }

    /// What the driver was asked during `work`, but for changes of the current device. All that
    /// was queued must be on the application's stream.
    pub fn calls(&self, work: impl FnOnce()) -> Vec<String> {
        let log = || std::fs::read_to_string(std::env::var_os("STAND_IN_LOG").unwrap()).unwrap();
        let start = log().len();
        work();
        let (log, own) = (log().split_off(start), format!("stream {}", self.stream));
        let is_switch = |line: &str| line.contains("Current") || line.ends_with("etDevice");
        let lines = log.lines().filter(|&line| line != own && !is_switch(line));
        lines.map(|line| line.trim_start_matches("call ").into()).collect()
    }
}
