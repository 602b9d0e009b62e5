//! Finds what a comparison with the interpreter cannot show: workgroups that race, elements left
//! unwritten, and loops that the data never enters.
//!
//! Workgroups run in rising order, so an element's first reader, writer and atomic updater tell
//! whether any other workgroup has touched it.

use super::address::{Addresses, Run};
use super::machine::Machine;
use super::memory::Memory;
use super::{Interpreter, Launch};
use std::collections::BTreeSet;
use tilekiln_ir::tile::{Block, Op, Source, Value};
use tilekiln_ir::{Diagnostic, Location};

/// What [`Interpreter::audit`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// In the signature's order. An input has no findings.
    pub tensors: Vec<TensorAudit>,
    /// The loops with a product or a memory access whose body never ran, in the text's order.
    pub idle_loops: Vec<IdleLoop>,
}

/// What happened to one tensor. Elements are numbered in storage order.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TensorAudit {
    /// The first race.
    pub race: Option<Race>,
    /// Every element that has one.
    pub racing: Vec<usize>,
    /// The first element that nothing stores to.
    pub unwritten: Option<usize>,
}

/// Two workgroups whose order decides a value. Storing the same bits twice is no race, and neither
/// are two atomic updates other than exchanges.
#[derive(Debug)]
#[non_exhaustive]
pub struct Race {
    /// The element's number.
    pub element: usize,
    /// Whether both store to it. Otherwise one changes it, and the other reads or updates it.
    pub both_store: bool,
    /// The later workgroup's access.
    pub location: Option<Location>,
}

/// A loop whose body never ran. It compares equal between runs of one interpreter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IdleLoop {
    /// Its counter.
    pub counter: Value,
    /// Where it is.
    pub location: Location,
    /// The numbers of the tensors that it may affect.
    pub outputs: BTreeSet<usize>,
}

/// The first workgroups to touch an element, numbered from 1.
#[derive(Clone, Copy, Default)]
struct Marks {
    reader: u32,
    writer: u32,
    updater: u32,
    races: bool,
}

pub(super) struct Watch {
    /// Empty for an input.
    marks: Vec<Vec<Marks>>,
    races: Vec<Option<Race>>,
    workgroup: u32,
    /// The counters of the loops that have run.
    entered: BTreeSet<Value>,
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
        let races = tensors.iter().map(|_| None).collect();
        let (mut machine, mut memory) = (Machine::new(&launch), Memory::Direct(tensors));
        machine.watch = Some(Watch { marks, races, workgroup: 0, entered: BTreeSet::new() });
        for workgroup in 0..launch.workgroups {
            machine.watch.iter_mut().for_each(|w| w.workgroup = w.workgroup.saturating_add(1));
            machine.run(workgroup, &mut memory)?;
        }
        Ok(machine.watch.map_or_else(Audit::default, |watch| watch.finish(self)))
    }
}

impl Watch {
    pub fn read(&mut self, tensor: usize, addresses: &mut Addresses) {
        if self.marks[tensor].is_empty() {
            return;
        }
        addresses.for_each_run(|run| {
            for element in run.in_source..run.in_source + run.length {
                let before = self.mark(tensor, element, |marks| &mut marks.reader);
                self.conflict([before.writer, before.updater], tensor, element, false);
            }
        });
    }

    /// `changes` says whether the element at this place in the run gets other bits.
    pub fn write(&mut self, tensor: usize, run: Run, changes: impl Fn(usize) -> bool) {
        for (place, element) in (run.in_source..run.in_source + run.length).enumerate() {
            let before = self.mark(tensor, element, |marks| &mut marks.writer);
            if changes(place) {
                self.conflict([before.writer], tensor, element, true);
                self.conflict([before.reader, before.updater], tensor, element, false);
            }
        }
    }

    /// An atomic operation. `replaces` says whether it exchanges the element for other bits.
    pub fn update(&mut self, tensor: usize, run: Run, replaces: impl Fn(usize) -> bool) {
        for (place, element) in (run.in_source..run.in_source + run.length).enumerate() {
            let before = self.mark(tensor, element, |marks| &mut marks.updater);
            self.conflict([before.reader, before.writer], tensor, element, false);
            if replaces(place) {
                self.conflict([before.updater], tensor, element, true);
            }
        }
    }

    pub fn enter_loop(&mut self, counter: Value) {
        self.entered.insert(counter);
    }

    /// Called after each instruction.
    pub fn blame(&mut self, location: &Location) {
        for race in self.races.iter_mut().flatten() {
            race.location.get_or_insert_with(|| location.clone());
        }
    }

    /// Notes this workgroup, if it is the first in its role. Gives the marks from before.
    fn mark(&mut self, tensor: usize, element: usize, role: fn(&mut Marks) -> &mut u32) -> Marks {
        let marks = &mut self.marks[tensor][element];
        let (before, first) = (*marks, role(marks));
        if *first == 0 {
            *first = self.workgroup;
        }
        before
    }

    fn conflict<const N: usize>(
        &mut self,
        others: [u32; N],
        tensor: usize,
        element: usize,
        both_store: bool,
    ) {
        if others.iter().any(|&other| other != 0 && other != self.workgroup) {
            self.marks[tensor][element].races = true;
            self.races[tensor].get_or_insert(Race { element, both_store, location: None });
        }
    }

    fn finish(self, interpreter: &Interpreter) -> Audit {
        let (body, declared) = (&interpreter.kernel.body, &interpreter.kernel.signature.tensors);
        let tensors = self.races.into_iter().enumerate().map(|(number, race)| {
            let parts = interpreter.parts[number];
            let mut elements = self.marks[number].chunks(parts);
            let racing =
                elements.clone().enumerate().filter(|it| it.1.iter().any(|part| part.races));
            // A view has gaps.
            let is_dense = !declared[number].storage.is_strided();
            TensorAudit {
                race: race.map(|race| Race { element: race.element / parts, ..race }),
                racing: racing.map(|it| it.0).collect(),
                unwritten: elements
                    .position(|it| it[0].writer == 0 && it[0].updater == 0)
                    .filter(|_| is_dense),
            }
        });
        let mut idle_loops = Vec::new();
        body.walk(&mut |inst| {
            if let Op::For { body: inner, .. } = &inst.op
                && !self.entered.contains(&inner.params[0])
                && does_work(inner)
            {
                let (counter, location) = (inner.params[0], inst.location.clone());
                idle_loops.push(IdleLoop { counter, location, outputs: affected(body, counter) });
            }
        });
        Audit { tensors: tensors.collect(), idle_loops }
    }
}

fn does_work(block: &Block) -> bool {
    let mut found = false;
    block.walk(&mut |inst| {
        found |= matches!(inst.op, Op::Gemm { .. } | Op::Store(..) | Op::Atomic(..))
            || matches!(inst.op, Op::Load(Source::Tensor(_) | Source::Weight(_), _));
    });
    found
}

/// The tensors that are written in the loop with this counter, or from what it computes.
fn affected(body: &Block, counter: Value) -> BTreeSet<usize> {
    let (mut values, mut outputs) = (BTreeSet::from([counter]), BTreeSet::new());
    // A value that an outer loop carries reaches earlier instructions in the next pass.
    loop {
        let known = values.len();
        body.walk(&mut |inst| {
            let blocks = inst.op.blocks();
            let is_the_loop = blocks.iter().any(|block| block.params.first() == Some(&counter));
            let is_steered = is_the_loop || inst.op.operands().iter().any(|it| values.contains(it));
            let mut yields = blocks.iter().flat_map(|block| &block.yields);
            if is_steered || yields.any(|it| values.contains(it)) {
                values.extend(&inst.results);
                values.extend(blocks.iter().flat_map(|block| block.params.iter().skip(1)));
            }
            if is_steered {
                outputs.extend(written(&inst.op));
                for block in blocks {
                    block.walk(&mut |inner| outputs.extend(written(&inner.op)));
                }
            }
        });
        if values.len() == known {
            return outputs;
        }
    }
}

fn written(op: &Op) -> Option<usize> {
    match *op {
        Op::Store(tensor, ..) | Op::Atomic(_, tensor, ..) => Some(tensor as usize),
        _ => None,
    }
}
