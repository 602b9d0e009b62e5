//! Spreads the workgroups of a kernel that never reads what it writes over threads.
//!
//! Each workgroup logs its writes, and the logs are applied in the order of the grid. So the
//! result is that of one thread, even where workgroups write to the same place.

use super::Launch;
use super::machine::Machine;
use super::memory::{Log, Memory};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use tilekiln_ir::Diagnostic;

/// The tensors that are written, and the logs that wait for an earlier one.
struct Outputs<'a> {
    tensors: Vec<&'a mut [u8]>,
    next: u64,
    waiting: BTreeMap<u64, Log>,
    spare: Vec<Log>,
}

impl Outputs<'_> {
    /// Takes a workgroup's log, and gives an empty one.
    fn exchange(&mut self, workgroup: u64, log: Log) -> Log {
        self.waiting.insert(workgroup, log);
        while let Some(mut log) = self.waiting.remove(&self.next) {
            log.apply(&mut self.tensors);
            self.spare.push(log);
            self.next += 1;
        }
        self.spare.pop().unwrap_or_default()
    }
}

/// Runs the whole grid, and gives the count of floating-point operations in its products.
pub fn run(launch: &Launch, tensors: &mut [&mut [u8]], threads: usize) -> Result<u64, Diagnostic> {
    let split = tensors.iter_mut().zip(&launch.plan.written).map(|(bytes, &written)| {
        if written { (&[][..], &mut **bytes) } else { (&**bytes, &mut [][..]) }
    });
    let (inputs, tensors): (Vec<&[u8]>, _) = split.unzip();
    let outputs = Mutex::new(Outputs { tensors, next: 0, waiting: BTreeMap::new(), spare: vec![] });
    let tickets = AtomicU64::new(0);
    let work = || {
        let (mut machine, mut log) = (Machine::new(launch), Log::default());
        loop {
            let workgroup = tickets.fetch_add(1, Ordering::Relaxed);
            if workgroup >= launch.workgroups {
                return Ok(machine.flops);
            }
            machine.run(workgroup, &mut Memory::Logged(&inputs, &mut log))?;
            log = outputs.lock().unwrap_or_else(PoisonError::into_inner).exchange(workgroup, log);
        }
    };
    std::thread::scope(|scope| {
        // Where the system refuses a thread, the others take its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let failed = |_| Err(Diagnostic::internal("a thread of the interpreter failed"));
        let own = work();
        helpers.into_iter().map(|helper| helper.join().unwrap_or_else(failed)).chain([own]).sum()
    })
}
