//! Runs a decoded program, a subgroup at a time.
//!
//! Steps are in structured order: a construct's body comes before its continue target, and that
//! before its merge block. Always running the lanes that are furthest behind therefore
//! reconverges them at every continue target and merge block.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ops::Range;

use rspirv::spirv::BuiltIn;

use super::number::{POISON, low_bits};
use super::parse::Place;
use super::{ensure, fail};
use crate::{Class, Counts, Kernel, Launch, Memory, Result};

/// A subgroup that branches this often in one workgroup is taken to be in an endless loop.
const MOST_BRANCHES: u32 = 1 << 27;

pub(super) type Operation = Box<dyn Fn(&mut Context<'_>) -> Result<()> + Send + Sync>;

/// Targets are indices into [`Program::labels`].
pub(super) enum Action {
    Run(Operation),
    /// Each lane goes to the target of the case that equals its selector.
    Branch {
        selector_row: usize,
        cases: Vec<(u64, usize)>,
        default: usize,
    },
    Barrier,
    Exit,
}

pub(super) struct Step {
    pub action: Action,
    pub class: Option<Class>,
    /// Whether every lane of the subgroup must be active.
    pub cooperative: bool,
    pub place: Place,
}

/// A SPIR-V entry point, decoded for one device. It ignores the workgroup size and the dynamic
/// shared memory of a [`Launch`], as the module fixes both.
#[derive(Default)]
pub struct Program {
    pub(super) steps: Vec<Step>,
    /// The step at which each label stands.
    pub(super) labels: Vec<usize>,
    /// For each register row, its value if it is constant.
    pub(super) constants: Vec<Option<u64>>,
    /// The first row of each built-in variable, and its number of rows.
    pub(super) built_ins: Vec<(BuiltIn, usize, usize)>,
    /// Where each shared variable lies in shared memory.
    pub(super) shared_variables: Vec<Range<usize>>,
    pub(super) argument_bytes: usize,
    pub(super) workgroup: [u32; 3],
    pub(super) lanes: usize,
    pub(super) seed: u64,
}

/// What a step reads and writes.
pub(super) struct Context<'a> {
    /// Rows of one word for each lane.
    pub registers: &'a [Cell<u64>],
    pub lanes: usize,
    pub active: u64,
    pub storage: Storage<'a>,
    pub scratch: &'a mut Vec<f64>,
}

/// The memory that is not in registers.
pub(super) struct Storage<'a> {
    pub global: &'a mut Memory,
    pub shared: &'a mut [u8],
    pub shared_variables: &'a [Range<usize>],
    pub arguments: &'a [u8],
    pub counts: &'a mut Counts,
}

/// The lanes of a mask, in rising order.
pub(super) struct Lanes(u64);

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let lane = self.0.trailing_zeros() as usize;
        self.0 &= self.0.wrapping_sub(1);
        Some(lane)
    }
}

impl<'a> Context<'a> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [Cell<u64>] {
        self.rows(row, 1)
    }

    #[inline(always)]
    pub fn rows(&self, first: usize, count: usize) -> &'a [Cell<u64>] {
        &self.registers[first * self.lanes..][..count * self.lanes]
    }

    #[inline(always)]
    pub fn active_lanes(&self) -> Lanes {
        Lanes(self.active)
    }

    /// Sets a row in the active lanes.
    #[inline(always)]
    pub fn set(&self, row: usize, value: impl Fn(usize) -> u64) {
        let row = self.row(row);
        if self.active == low_bits(self.lanes as u64) {
            let mut lane = 0;
            while lane < row.len() {
                row[lane].set(value(lane));
                lane += 1;
            }
        } else {
            for lane in self.active_lanes() {
                row[lane].set(value(lane));
            }
        }
    }

    /// The value that all active lanes must have in `row`.
    pub fn uniform(&self, row: usize, name: &str) -> Result<u64> {
        let row = self.row(row);
        let first = row[self.active.trailing_zeros() as usize].get();
        match self.active_lanes().find(|&lane| row[lane].get() != first) {
            Some(lane) => fail(format!("the {name} is not uniform: it differs in lane {lane}")),
            None => Ok(first),
        }
    }
}

struct Subgroup {
    registers: Vec<u64>,
    /// The lanes that exist. The last subgroup of a workgroup may be partial.
    present: u64,
    /// Steps and the lanes that wait there, the earliest step last.
    waiting: Vec<(usize, u64)>,
    branches: u32,
}

fn wait(waiting: &mut Vec<(usize, u64)>, step: usize, lanes: u64) {
    if lanes != 0 {
        match waiting.binary_search_by_key(&Reverse(step), |&(step, _)| Reverse(step)) {
            Ok(index) => waiting[index].1 |= lanes,
            Err(index) => waiting.insert(index, (step, lanes)),
        }
    }
}

/// The built-in variables that [`Program::start`] sets.
pub(super) const BUILT_INS: [BuiltIn; 9] = [
    BuiltIn::NumWorkgroups,
    BuiltIn::WorkgroupId,
    BuiltIn::LocalInvocationId,
    BuiltIn::GlobalInvocationId,
    BuiltIn::LocalInvocationIndex,
    BuiltIn::SubgroupSize,
    BuiltIn::NumSubgroups,
    BuiltIn::SubgroupId,
    BuiltIn::SubgroupLocalInvocationId,
];

impl Program {
    /// Lanes of one workgroup along each axis.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.workgroup
    }

    /// The shared memory that the module declares.
    pub fn shared_bytes(&self) -> usize {
        self.shared_variables.iter().map(|range| range.end).max().unwrap_or(0)
    }

    fn invocations(&self) -> u32 {
        self.workgroup.iter().product()
    }

    fn subgroups(&self) -> Vec<Subgroup> {
        let mut registers = vec![POISON; self.constants.len() * self.lanes];
        for (row, constant) in registers.chunks_mut(self.lanes).zip(&self.constants) {
            row.fill(constant.unwrap_or(POISON));
        }
        let subgroup = |first: u32| Subgroup {
            registers: registers.clone(),
            present: low_bits((self.invocations() - first).min(self.lanes as u32).into()),
            waiting: Vec::new(),
            branches: 0,
        };
        (0..self.invocations()).step_by(self.lanes).map(subgroup).collect()
    }

    fn start(&self, subgroup: &mut Subgroup, index: u32, workgroup: [u32; 3], grid: [u32; 3]) {
        subgroup.waiting.push((0, subgroup.present));
        subgroup.branches = 0;
        let (lanes, size) = (self.lanes as u32, self.workgroup);
        for &(built_in, row, rows) in &self.built_ins {
            for (axis, lane) in (0..rows).flat_map(|axis| (0..lanes).map(move |lane| (axis, lane)))
            {
                let flat = index * lanes + lane;
                let local = || flat / size[..axis].iter().product::<u32>() % size[axis];
                let value = match built_in {
                    BuiltIn::NumWorkgroups => grid[axis],
                    BuiltIn::WorkgroupId => workgroup[axis],
                    BuiltIn::LocalInvocationId => local(),
                    BuiltIn::GlobalInvocationId => {
                        workgroup[axis].wrapping_mul(size[axis]).wrapping_add(local())
                    }
                    BuiltIn::LocalInvocationIndex => flat,
                    BuiltIn::SubgroupSize => lanes,
                    BuiltIn::NumSubgroups => self.invocations().div_ceil(lanes),
                    BuiltIn::SubgroupId => index,
                    BuiltIn::SubgroupLocalInvocationId => lane,
                    _ => unreachable!("the decoder accepts only BUILT_INS"),
                };
                subgroup.registers[(row + axis) * self.lanes + lane as usize] = value.into();
            }
        }
    }

    /// Runs a subgroup to its next workgroup barrier, whose step it returns, or to its end.
    fn resume(
        &self,
        subgroup: &mut Subgroup,
        storage: Storage<'_>,
        scratch: &mut Vec<f64>,
    ) -> Result<Option<usize>> {
        let Subgroup { registers, present, waiting, branches } = subgroup;
        let registers = Cell::from_mut(&mut registers[..]).as_slice_of_cells();
        let mut context = Context { registers, lanes: self.lanes, active: 0, storage, scratch };
        while let Some((first, active)) = waiting.pop() {
            context.active = active;
            let at = self.run_block(first, &mut context)?;
            let step = &self.steps[at];
            match &step.action {
                Action::Branch { selector_row, cases, default } => {
                    *branches += 1;
                    if *branches > MOST_BRANCHES {
                        return Err(step.place.blame("the loop does not seem to end"));
                    }
                    let mut rest = active;
                    for &(value, label) in cases {
                        let selector = context.row(*selector_row);
                        let taken = Lanes(rest).fold(0, |taken, lane| {
                            taken | u64::from(selector[lane].get() == value) << lane
                        });
                        wait(waiting, self.labels[label], taken);
                        rest &= !taken;
                    }
                    wait(waiting, self.labels[*default], rest);
                }
                Action::Barrier if active == *present => {
                    waiting.push((at + 1, active));
                    return Ok(Some(at));
                }
                Action::Barrier => {
                    let cause = format!("only lanes {active:#x} reach the barrier; all must");
                    return Err(step.place.blame(cause));
                }
                Action::Exit | Action::Run(_) => {}
            }
        }
        Ok(None)
    }

    /// Runs the operations from step `at`, and returns the step that ends them.
    fn run_block(&self, mut at: usize, context: &mut Context<'_>) -> Result<usize> {
        let active = context.active;
        let partial = active != low_bits(self.lanes as u64);
        loop {
            let step = &self.steps[at];
            if let Some(class) = step.class {
                context.storage.counts.record(class);
            }
            let Action::Run(operation) = &step.action else { return Ok(at) };
            if step.cooperative && partial {
                let cause = format!("only lanes {active:#x} are active; a matrix needs them all");
                return Err(step.place.blame(cause));
            }
            if let Err(cause) = operation(context) {
                return Err(step.place.blame(cause));
            }
            at += 1;
        }
    }

    /// Whether the subgroups, which stopped at `stops`, all wait at one barrier or have all ended.
    fn at_barrier(&self, stops: &[Option<usize>]) -> Result<bool> {
        let Some(&barrier) = stops.iter().flatten().next() else { return Ok(false) };
        match stops.iter().position(|&stop| stop != Some(barrier)) {
            Some(other) => Err(self.steps[barrier]
                .place
                .blame(format!("subgroup {other} does not reach the barrier; all must"))),
            None => Ok(true),
        }
    }
}

impl Kernel for Program {
    fn argument_bytes(&self) -> usize {
        self.argument_bytes
    }

    fn run(&self, launch: &Launch<'_>, memory: &mut Memory) -> Result<Counts> {
        let (given, needed) = (launch.arguments.len(), self.argument_bytes);
        ensure!(given >= needed, "the push constants take {needed} bytes, but {given} were given");
        let (mut counts, mut scratch) = (Counts::default(), Vec::new());
        let mut shared = vec![0; self.shared_bytes()];
        let mut subgroups = self.subgroups();
        let mut stops = vec![None; subgroups.len()];
        let mut order: Vec<usize> = (0..subgroups.len()).collect();
        if self.seed % 2 == 1 {
            order.reverse();
        }
        for workgroup in launch.workgroups() {
            shared.fill(POISON as u8);
            for (index, subgroup) in (0..).zip(&mut subgroups) {
                self.start(subgroup, index, workgroup, launch.grid);
            }
            let mut running = true;
            while running {
                for &index in &order {
                    let storage = Storage {
                        global: memory,
                        shared: &mut shared,
                        shared_variables: &self.shared_variables,
                        arguments: launch.arguments,
                        counts: &mut counts,
                    };
                    stops[index] =
                        self.resume(&mut subgroups[index], storage, &mut scratch).or_else(|e| {
                            fail(format!("{e} (workgroup {workgroup:?}, subgroup {index})"))
                        })?;
                }
                running = self
                    .at_barrier(&stops)
                    .or_else(|error| fail(format!("{error} (workgroup {workgroup:?})")))?;
            }
            order.reverse();
        }
        Ok(counts)
    }
}
