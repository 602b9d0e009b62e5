//! An open device, which all its layers share, and the memory of their outputs on a GPU.
//!
//! Allocating and freeing would wait for the GPU. So memory that is let go is kept for the stream that
//! made it, where later work comes after all that read it.

use crate::dlpack::{CPU, CUDA, ROCM};
use crate::error::Result;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tilekiln_runtime::{Api, Buffer, Device, Stream};

/// Past this, all that is kept is freed.
const MOST_KEPT_BYTES: usize = 1 << 30;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Place {
    pub device: Device,
    /// The DLPack device whose tensors it uses in place, or else [`CPU`].
    pub memory: [i32; 2],
    kept: Mutex<Kept>,
    has_streamed: AtomicBool,
    launch_nanoseconds: AtomicU64,
}

#[derive(Default)]
struct Kept {
    /// By stream and size.
    buffers: HashMap<(u64, usize), Vec<Buffer>>,
    bytes: usize,
}

/// An output's memory.
pub struct Lease {
    pub place: Arc<Place>,
    pub stream: u64,
    pub buffer: Buffer,
    pub address: u64,
    is_shared: AtomicBool,
}

impl Place {
    pub fn new(device: Device) -> Place {
        let number = device.name().rsplit(':').next().and_then(|it| it.parse().ok()).unwrap_or(0);
        let memory = match device.description().api {
            Api::Cuda => [CUDA, number],
            Api::Hip => [ROCM, number],
            _ => [CPU, 0],
        };
        let (kept, has_streamed, launch_nanoseconds) = Default::default();
        Place { device, memory, kept, has_streamed, launch_nanoseconds }
    }

    /// Waits for all that was added to any stream.
    pub fn wait(&self) -> Result<()> {
        Ok(if self.has_streamed.load(Relaxed) { self.device.wait_for_streams() } else { Ok(()) }?)
    }

    pub fn launching<T>(&self, launch: impl FnOnce() -> T) -> T {
        let (start, result) = (Instant::now(), launch());
        self.launch_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub fn launch_seconds(&self) -> f64 {
        self.launch_nanoseconds.load(Relaxed) as f64 / 1e9
    }

    /// Adds work to the caller's stream. With `waits`, that has memory which only the work keeps alive.
    #[allow(unsafe_code)]
    pub fn enqueue(
        &self,
        stream: u64,
        waits: bool,
        work: impl FnOnce(&mut Stream) -> tilekiln_runtime::Result<()>,
    ) -> Result<()> {
        self.has_streamed.store(true, Relaxed);
        // SAFETY: the handle is the current stream of the library that owns the tensors.
        let mut stream = unsafe { self.device.adopt_stream(stream) }?;
        let added = work(&mut stream);
        if waits || added.is_err() {
            self.wait()?;
        }
        // SAFETY: all else that the work uses is the caller's, or is freed only after `wait`.
        unsafe { stream.release() };
        Ok(added?)
    }

    pub fn lease(self: &Arc<Place>, stream: u64, bytes: usize) -> Result<Lease> {
        // Sizes within an eighth of each other share their memory.
        let bytes = bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(512));
        let mut kept = lock(&self.kept);
        let buffer = match kept.buffers.get_mut(&(stream, bytes)).and_then(Vec::pop) {
            Some(buffer) => {
                kept.bytes -= bytes;
                buffer
            }
            None => match self.device.allocate(bytes) {
                Ok(buffer) => buffer,
                Err(_) => self.free(&mut kept).and_then(|()| Ok(self.device.allocate(bytes)?))?,
            },
        };
        Ok(Lease {
            place: self.clone(),
            stream,
            address: buffer.address(),
            buffer,
            is_shared: false.into(),
        })
    }

    fn free(&self, kept: &mut Kept) -> Result<()> {
        self.wait().map(|()| *kept = Kept::default())
    }
}

impl Lease {
    /// Lets another stream read it.
    pub fn share(&self, waits: bool) -> Result<()> {
        self.is_shared.store(true, Relaxed);
        if waits { self.place.wait() } else { Ok(()) }
    }
}

impl Drop for Lease {
    /// A fault that a wait finds shows again in the next call.
    fn drop(&mut self) {
        if self.is_shared.load(Relaxed) {
            self.place.wait().ok();
        }
        let (mut kept, bytes) = (lock(&self.place.kept), self.buffer.size_bytes());
        if kept.bytes > MOST_KEPT_BYTES {
            self.place.free(&mut kept).ok();
        }
        kept.bytes += bytes;
        kept.buffers.entry((self.stream, bytes)).or_default().push(self.buffer.clone());
    }
}
