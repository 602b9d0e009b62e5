//! Executes finished GPU binaries on the CPU, and counts what they execute.
//!
//! This crate is the independent check on the compiler: it is written from the vendors' manuals,
//! and shares no layout table or conversion routine with it. It is internal to tilekiln, and its
//! interface may change in any release; users reach it through the `emu:TARGET` device.

mod adder;
pub mod amdgcn;
mod counts;
pub mod float;
mod memory;
pub mod ptx;
pub mod spirv;

pub use adder::MatrixSums;
pub use counts::{Class, Counts};
pub use memory::Memory;

/// Why a binary could not be loaded or run: the place in the binary, and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The result of loading or running a binary.
pub type Result<T> = std::result::Result<T, Error>;

/// One launch of a kernel, as a driver would receive it.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Workgroups along each axis.
    pub grid: [u32; 3],
    /// Lanes of one workgroup along each axis.
    pub workgroup: [u32; 3],
    /// The argument block: PTX parameters, the kernarg segment, or push constants.
    pub arguments: &'a [u8],
    /// Shared memory added at launch to what the binary declares.
    pub dynamic_shared_bytes: u32,
}

impl Launch<'_> {
    /// The workgroups' coordinates, with x varying fastest.
    pub fn workgroups(&self) -> impl Iterator<Item = [u32; 3]> + use<> {
        let [nx, ny, nz] = self.grid;
        (0..nz).flat_map(move |z| (0..ny).flat_map(move |y| (0..nx).map(move |x| [x, y, z])))
    }
}

/// A loaded kernel.
pub trait Kernel: Send + Sync {
    /// The size of the argument block that the kernel reads.
    fn argument_bytes(&self) -> usize;

    /// Runs every workgroup to its end.
    fn run(&self, launch: &Launch<'_>, memory: &mut Memory) -> Result<Counts>;
}
