//! Finds what the interpreter's fixed order hides: workgroups that race, and elements left unwritten.
//!
//! Workgroups run in rising order, so an element's first reader and first writer tell whether any
//! other workgroup has touched it. Atomic operations count as reads: they race only with stores.

use super::address::{Addresses, Run};
use super::machine::Machine;
use super::memory::Memory;
use super::{Interpreter, Launch};
use crate::{Diagnostic, Location};

/// What [`Interpreter::audit`] found. Elements are numbered in storage order.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// The first race.
    pub race: Option<Race>,
    /// For each tensor, the first element that nothing stores to. An input has none.
    pub unwritten: Vec<Option<usize>>,
}

/// Two workgroups whose order decides a value. Storing the same bits twice is no race.
#[derive(Debug)]
#[non_exhaustive]
pub struct Race {
    /// The tensor's number.
    pub tensor: usize,
    /// The element's.
    pub element: usize,
    /// Whether both store to it. Otherwise one stores, and the other reads or updates it.
    pub both_store: bool,
    /// The later workgroup's access.
    pub location: Option<Location>,
}

/// The first workgroups to touch an element, numbered from 1.
#[derive(Clone, Copy, Default)]
struct Marks {
    reader: u32,
    writer: u32,
}

pub(super) struct Watch {
    /// Empty for an input.
    marks: Vec<Vec<Marks>>,
    workgroup: u32,
    race: Option<Race>,
}

impl Interpreter {
    /// As [`Interpreter::run`], on one thread, watching each access to an output.
    pub fn audit(
        &self,
        scalars: &[u32],
        tensors: &mut [&mut [u8]],
        weights: &[&[u8]],
    ) -> Result<Audit, Diagnostic> {
        let launch = Launch::new(self, scalars, tensors, weights)?;
        let declared = self.kernel.signature.tensors.iter();
        let marks = declared.zip(&*tensors).map(|(tensor, bytes)| {
            let count =
                usize::from(tensor.writable) * bytes.len() / tensor.element.bytes() as usize;
            let mut marks = Vec::new();
            marks.try_reserve_exact(count).map_err(|_| {
                Diagnostic::new(format!("the host has no room to watch `{}`", tensor.name))
            })?;
            marks.resize(count, Marks::default());
            Ok(marks)
        });
        let marks = marks.collect::<Result<_, Diagnostic>>()?;
        let (mut machine, mut memory) = (Machine::new(&launch), Memory::Direct(tensors));
        machine.watch = Some(Watch { marks, workgroup: 0, race: None });
        for workgroup in 0..launch.workgroups {
            machine.watch.iter_mut().for_each(|w| w.workgroup = w.workgroup.saturating_add(1));
            machine.run(workgroup, &mut memory)?;
        }
        Ok(machine.watch.map_or_else(Audit::default, |Watch { marks, race, .. }| {
            let unwritten = marks.iter().map(|all| all.iter().position(|one| one.writer == 0));
            Audit { race, unwritten: unwritten.collect() }
        }))
    }
}

impl Watch {
    pub fn read(&mut self, tensor: usize, addresses: &mut Addresses) {
        if self.marks[tensor].is_empty() {
            return;
        }
        addresses.for_each_run(|run| {
            for element in run.in_source..run.in_source + run.length {
                let marks = &mut self.marks[tensor][element];
                let writer = marks.writer;
                if marks.reader == 0 {
                    marks.reader = self.workgroup;
                }
                self.conflict(writer, tensor, element, false);
            }
        });
    }

    /// `changes` says whether the element at this place in the run gets other bits.
    pub fn write(&mut self, tensor: usize, run: Run, changes: impl Fn(usize) -> bool) {
        for (place, element) in (run.in_source..run.in_source + run.length).enumerate() {
            let Marks { reader, writer } = self.marks[tensor][element];
            if writer == 0 {
                self.marks[tensor][element].writer = self.workgroup;
            }
            if changes(place) {
                self.conflict(writer, tensor, element, true);
                self.conflict(reader, tensor, element, false);
            }
        }
    }

    /// Called after each instruction.
    pub fn blame(&mut self, location: &Location) {
        if let Some(race) = &mut self.race {
            race.location.get_or_insert_with(|| location.clone());
        }
    }

    fn conflict(&mut self, other: u32, tensor: usize, element: usize, both_store: bool) {
        if other != 0 && other != self.workgroup {
            self.race.get_or_insert(Race { tensor, element, both_store, location: None });
        }
    }
}
