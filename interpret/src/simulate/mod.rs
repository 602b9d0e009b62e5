//! The lane simulator: runs lane IR a subgroup at a time, and reports whatever a device would
//! leave undefined.
//!
//! Workgroups run one after another, and each subgroup runs until its next workgroup barrier. So
//! results do not depend on timing, and races are found from the barriers that lie between two
//! accesses, not from the order in which they happened to run. Races between workgroups are the
//! kernel's own business and are not looked for.

mod access;
mod arithmetic;
mod matrix;
mod memory;
mod program;
mod subgroup;

use memory::Memory;
use program::Program;
use subgroup::Subgroup;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::{self, Barrier, Function, Op};

/// What went wrong in the instruction that is running.
struct Fault {
    /// The lane, unless the whole subgroup is to blame.
    lane: Option<usize>,
    message: String,
}

type Outcome<T = ()> = Result<T, Fault>;

fn fault<T>(lane: impl Into<Option<usize>>, message: impl Into<String>) -> Outcome<T> {
    Err(Fault { lane: lane.into(), message: message.into() })
}

/// Runs the `grid` that the ABI launches. `scalars` are bits and `tensors` are in their storage order, each in
/// the signature's order; `packed_weights` are as the function's ABI says.
pub fn run(
    function: &Function,
    grid: [u32; 3],
    scalars: &[u32],
    tensors: &mut [&mut [u8]],
    packed_weights: &[u8],
) -> Result<(), Diagnostic> {
    lane::verify(function)?;

    let program = Program::new(function, scalars, tensors.len())?;
    let mut memory = Memory::new(&program, tensors, packed_weights);
    let count = function.abi.workgroup_lanes / function.target.subgroup_lanes;
    let mut subgroups: Vec<_> = (0..count).map(|number| Subgroup::new(&program, number)).collect();
    for z in 0..grid[2] {
        for y in 0..grid[1] {
            for x in 0..grid[0] {
                memory.start_workgroup(x.wrapping_add(grid[0].wrapping_mul(y + grid[1] * z)));
                run_workgroup(&program, &mut subgroups, &mut memory, [x, y, z])?;
            }
        }
    }
    Ok(())
}

fn run_workgroup<'a>(
    program: &Program,
    subgroups: &mut [Subgroup<'a>],
    memory: &mut Memory<'a, '_>,
    workgroup: [u32; 3],
) -> Result<(), Diagnostic> {
    subgroups.iter_mut().for_each(|subgroup| subgroup.start(workgroup));
    loop {
        for subgroup in subgroups.iter_mut() {
            subgroup.run(memory).map_err(|fault| report(program, subgroup, fault))?;
        }
        let Some(waiting) = subgroups.iter().find(|s| s.step < program.steps.len()) else {
            return Ok(());
        };
        if let Some(other) = subgroups.iter().find(|other| !other.is_level_with(waiting)) {
            let message = format!("subgroup {} does not reach this barrier", other.number);
            return Err(report(program, waiting, Fault { lane: None, message }));
        }
        let op = &program.steps[waiting.step].inst.op;
        memory.workgroup_barrier(*op == Op::Barrier(Barrier::WorkgroupGlobal));
        subgroups.iter_mut().for_each(|subgroup| subgroup.step += 1);
    }
}

fn report(program: &Program, subgroup: &Subgroup, fault: Fault) -> Diagnostic {
    let Function { name, target, .. } = program.function;
    let lane = fault.lane.map_or(String::new(), |lane| format!(", lane {lane}"));
    let counters = match &subgroup.counters[..] {
        [] => String::new(),
        counters => format!(", loop counters {counters:?}"),
    };
    Diagnostic::internal(format!(
        "{}\n  in `{}`\n  of `{name}` for {}: workgroup {:?}, subgroup {}{lane}{counters}",
        fault.message,
        program.line(subgroup.step),
        target.name,
        subgroup.workgroup,
        subgroup.number,
    ))
}
