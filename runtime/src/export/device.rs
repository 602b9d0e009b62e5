//! A device that only keeps what it is given: binaries, and the buffers' first contents.

use crate::backend::{Allocation, Backend, Loaded, host_bytes, lock, required};
use crate::description::target_named;
use crate::{Description, Device, Error, Launch, Numerics, Program, Report, Result};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use tilekiln_ir::Target;

/// A device on which to build a [`Graph`](crate::Graph) for export. It has the least limits of
/// any that runs `target`, needs no driver, and runs nothing.
pub fn device(target: &str) -> Result<Device> {
    let target = target_named(target)?;
    let description = Description::of_binaries(format!("any {}", target.name), target);
    let keeper = Keeper { description, allocated: AtomicU64::new(0) };
    Ok(Device::new(target.name, keeper).avoiding(target.fallback.into_iter()))
}

struct Keeper {
    description: Description,
    allocated: AtomicU64,
}

pub(super) struct Kept {
    address: u64,
    pub bytes: usize,
    /// Empty while it is all zeros, as most of a frame's memory stays.
    pub contents: Mutex<Vec<u8>>,
}

impl Backend for Keeper {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        // Addresses only tell buffers apart.
        let address = 1 + self.allocated.fetch_add(bytes as u64 + 1, Ordering::Relaxed);
        Ok(Box::new(Kept { address, bytes, contents: Mutex::default() }))
    }

    fn load(
        &self,
        program: &Program,
        target: Option<&'static Target>,
        numerics: Numerics,
    ) -> Result<Loaded> {
        let binary = program.binary_for(&self.description, required(target)?, numerics)?;
        Ok(Loaded { abi: Some(binary.entry.abi.clone()), code: Box::new(binary) })
    }

    fn run(&self, _launches: &[Launch]) -> Result<Vec<Report>> {
        Err(Error::unsupported("a device for export runs nothing"))
    }
}

impl Allocation for Kept {
    fn address(&self) -> u64 {
        self.address
    }

    fn write(&self, offset_bytes: usize, bytes: &[u8]) -> Result<()> {
        let mut contents = lock(&self.contents);
        if contents.is_empty() {
            if bytes.iter().fold(0, |any, byte| any | byte) == 0 {
                return Ok(());
            }
            *contents = host_bytes(self.bytes)?;
        }
        contents[offset_bytes..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset_bytes: usize, bytes: &mut [u8]) -> Result<()> {
        match lock(&self.contents).get(offset_bytes..offset_bytes + bytes.len()) {
            Some(kept) => bytes.copy_from_slice(kept),
            None => bytes.fill(0),
        }
        Ok(())
    }
}
