//! The tile interpreter: the definition of `exact`, and the `cpu` device.
//!
//! It runs what [`expand`] makes of a kernel, a whole tile at a time. Its results are those of
//! running the workgroups one after another, the grid's first axis varying fastest, and of making
//! the stores of one operation in row-major order. It keeps f32 subnormals.

/// Compiles each function for AVX-512, for AVX2 and for any processor, and picks at run time.
macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma+f16c",
            "x86_64+avx2+fma+f16c",
        ))]
        $function
    )*};
}

mod address;
mod audit;
mod elementwise;
mod gemm;
mod machine;
mod memory;
mod number;
mod plan;
mod rearrange;
mod shortcuts;
mod threads;
mod vendor;
mod words;

use address::Space;
pub use audit::{Audit, IdleLoop, Race, TensorAudit};
use machine::Machine;
use memory::{Log, Memory};
use plan::Plan;
use std::num::NonZeroUsize;
use tilekiln_ir::tile::{Kernel, Shape, expand, verify_program};
use tilekiln_ir::{Diagnostic, Numerics};

/// A kernel made ready to run many times.
#[derive(Debug)]
pub struct Interpreter {
    kernel: Kernel,
    plan: Plan,
    threads: NonZeroUsize,
    numerics: Numerics,
    /// For each tensor, how many elements expansion has made of each of its own.
    parts: Vec<usize>,
}

impl Interpreter {
    /// Prepares a kernel.
    pub fn new(kernel: &Kernel) -> Result<Self, Diagnostic> {
        verify_program(kernel)?;
        let parts = kernel
            .signature
            .tensors
            .iter()
            .map(|it| it.element.bytes().div_ceil(4) as usize)
            .collect();
        let mut kernel = expand(kernel, Numerics::Exact)?;
        let tables = shortcuts::take(&mut kernel);
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let plan = Plan::new(&kernel, tables);
        Ok(Interpreter { plan, kernel, threads, numerics: Numerics::Exact, parts })
    }

    /// Uses at most so many threads, in place of one for each processor. A kernel that reads a
    /// tensor which it also writes, or that has atomic operations, always runs on one.
    #[must_use]
    pub fn with_threads(self, threads: NonZeroUsize) -> Self {
        Interpreter { threads, ..self }
    }

    /// Computes in this mode. `Fast` is computed as `Exact`.
    #[must_use]
    pub fn with_numerics(self, numerics: Numerics) -> Self {
        Interpreter { numerics, ..self }
    }

    /// Runs the whole grid. `scalars` are bits, `tensors` are in their storage order and `weights`
    /// are row-major, each in the signature's order.
    pub fn run(
        &self,
        scalars: &[u32],
        tensors: &mut [&mut [u8]],
        weights: &[&[u8]],
    ) -> Result<(), Diagnostic> {
        self.run_counting(scalars, tensors, weights).map(|_| ())
    }

    /// As [`Interpreter::run`], and gives `2 × M × N × K`, summed over the products that ran.
    pub fn run_counting(
        &self,
        scalars: &[u32],
        tensors: &mut [&mut [u8]],
        weights: &[&[u8]],
    ) -> Result<u64, Diagnostic> {
        let launch = Launch::new(self, scalars, tensors, weights)?;
        let threads = launch.workgroups.min(self.threads.get() as u64) as usize;
        if threads > 1 && !self.plan.reads_its_writes {
            return threads::run(&launch, tensors, threads);
        }
        let (mut machine, mut memory) = (Machine::new(&launch), Memory::Direct(tensors));
        (0..launch.workgroups).try_for_each(|workgroup| machine.run(workgroup, &mut memory))?;
        Ok(machine.flops)
    }

    /// What [`Interpreter::run_counting`] gives if all workgroups run the same products. This runs
    /// only the first, and drops its writes.
    pub fn flops(
        &self,
        scalars: &[u32],
        tensors: &[impl AsRef<[u8]>],
        weights: &[&[u8]],
    ) -> Result<u64, Diagnostic> {
        let launch = Launch::new(self, scalars, tensors, weights)?;
        let tensors: Vec<&[u8]> = tensors.iter().map(AsRef::as_ref).collect();
        let mut machine = Machine::new(&launch);
        if launch.workgroups > 0 {
            machine.run(0, &mut Memory::Logged(&tensors, &mut Log::default()))?;
        }
        Ok(machine.flops.saturating_mul(launch.workgroups))
    }
}

/// What all workgroups of one run share. Its arguments fit the signature.
struct Launch<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan,
    numerics: Numerics,
    scalars: &'a [u32],
    /// The extents of each tensor.
    extents: Vec<Vec<u32>>,
    /// The strides and offset of each that is strided.
    strides: Vec<Vec<u32>>,
    weights: &'a [&'a [u8]],
    grid: [u32; 3],
    workgroups: u64,
}

impl<'a> Launch<'a> {
    fn new(
        Interpreter { kernel, plan, numerics, .. }: &'a Interpreter,
        scalars: &'a [u32],
        tensors: &[impl AsRef<[u8]>],
        weights: &'a [&'a [u8]],
    ) -> Result<Self, Diagnostic> {
        let signature = &kernel.signature;
        signature.check_scalars(scalars)?;
        check_count("tensors", tensors.len(), signature.tensors.len())?;
        check_count("weights", weights.len(), signature.weights.len())?;
        let extents = signature.tensors.iter().zip(tensors).map(|(tensor, bytes)| {
            check_size(&tensor.name, bytes.as_ref(), signature.tensor_bytes(tensor, scalars)?)?;
            signature.extents(tensor, scalars)
        });
        let extents = extents.collect::<Result<_, _>>()?;
        let strides = signature
            .tensors
            .iter()
            .map(|it| signature.strides(it, scalars).map(Option::unwrap_or_default));
        let strides = strides.collect::<Result<_, _>>()?;
        for (weight, bytes) in signature.weights.iter().zip(weights) {
            check_size(&weight.name, bytes, weight.bytes())?;
        }
        let grid = signature.grid(scalars)?;
        let workgroups = grid.iter().fold(1u64, |count, &n| count.saturating_mul(n.into()));
        Ok(Launch {
            kernel,
            plan,
            numerics: *numerics,
            scalars,
            extents,
            strides,
            weights,
            grid,
            workgroups,
        })
    }

    fn space(&self, tensor: usize) -> Space<'_> {
        let storage = &self.kernel.signature.tensors[tensor].storage;
        Space { extents: &self.extents[tensor], storage, strides: &self.strides[tensor] }
    }
}

fn check_count(what: &str, given: usize, wanted: usize) -> Result<(), Diagnostic> {
    if given == wanted {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the kernel was given {given} {what}, but it takes {wanted}")))
}

fn check_size(name: &str, bytes: &[u8], wanted_bytes: u64) -> Result<(), Diagnostic> {
    if bytes.len() as u64 == wanted_bytes {
        return Ok(());
    }
    let found = format!("`{name}` was given {} bytes", bytes.len());
    Err(Diagnostic::new(found).with_help(format!("its shape takes {wanted_bytes}")))
}

/// The number of elements in a tile.
fn length([rows, columns]: Shape) -> usize {
    rows as usize * columns as usize
}
