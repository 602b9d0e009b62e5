//! Software-pipelines the loads that are noted `prefetch`: a loop makes them an iteration early, so
//! that its GEMMs hide their latency.
//!
//! Where the target can copy a tile as it is, its buffer becomes a ring of two stages. Otherwise it
//! waits in registers, and is written to its buffer at the start of its own iteration.

use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::Type;
use tilekiln_ir::layout::{Input, Layout};
use tilekiln_ir::placed::{
    Block, Buffer, BufferId, Kernel, Loop, Read, Region, Ring, Sink, Space, Statement, Storage,
};
use tilekiln_ir::placed::{carrier, in_memory};
use tilekiln_ir::tile::{Axis, Op, Source, Value};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let loads = prefetchable(kernel).into_iter().flatten();
    let chosen: Vec<BufferId> =
        loads.filter(|&(load, _)| kernel.notes(load).prefetch).map(|it| it.1).collect();
    let mut body = kernel.body.take();
    body.iter_mut().for_each(|body| block(kernel, body, &chosen));
    kernel.body = body;
    Ok(())
}

/// For each loop with a GEMM, inner ones first: the loads that it can make early, and their buffers.
/// Their addresses follow from the counters alone, and nothing writes there.
pub fn prefetchable(kernel: &Kernel) -> Vec<Vec<(Value, BufferId)>> {
    fn visit<'a>(block: &'a Block, loops: &mut Vec<Vec<&'a Region>>) {
        for statement in block {
            statement.blocks().into_iter().for_each(|inner| visit(inner, loops));
            let Statement::For(it) = statement else { continue };
            let own = it
                .body
                .iter()
                .filter(|it| matches!(it, Statement::Region(_)))
                .filter_map(Statement::region);
            loops.push(own.collect());
        }
    }
    let (mut loops, mut writers) = (Vec::new(), vec![0; kernel.buffers.len()]);
    kernel.body.iter().for_each(|body| visit(body, &mut loops));
    kernel.regions().into_iter().filter_map(Region::writes).for_each(|it| writers[it.index()] += 1);
    let load = |region: &Region| {
        let Sink::Write(buffer, value) = region.sink else { return None };
        let is_constant = match *region.definition(value)? {
            Op::Load(Source::Tensor(number), _) => {
                !kernel.tile.signature.tensors[number as usize].writable
            }
            Op::Load(Source::Weight(_), _) => true,
            _ => false,
        };
        let is_alone =
            region.reads.is_empty() && region.loads().count() <= 1 && writers[buffer.index()] == 1;
        (is_constant
            && is_alone
            && !region.multiplies()
            && kernel.buffer(buffer).is_in(Space::Shared))
        .then_some((value, buffer))
    };
    loops.retain(|regions| regions.iter().any(|region| region.multiplies()));
    loops.into_iter().map(|regions| regions.into_iter().filter_map(load).collect()).collect()
}

fn block(kernel: &mut Kernel, statements: &mut Block, chosen: &[BufferId]) {
    for statement in statements {
        statement.blocks_mut().into_iter().for_each(|inner| block(kernel, inner, chosen));
        if let Statement::For(it) = statement {
            pipeline(kernel, it, chosen);
        }
    }
}

fn pipeline(kernel: &mut Kernel, it: &mut Loop, chosen: &[BufferId]) {
    let is_chosen = |statement: &mut Statement| {
        statement.region().and_then(Region::writes).is_some_and(|it| chosen.contains(&it))
    };
    let (mut early, mut arrivals, mut waits) = (Block::new(), Block::new(), false);
    for statement in it.body.extract_if(.., is_chosen) {
        let Statement::Region(mut region) = statement else { continue };
        let Sink::Write(buffer, value) = region.sink else { continue };
        let is_weight = matches!(region.definition(value), Some(Op::Load(Source::Weight(_), _)));
        let (ty, target) = (kernel.ty(value), kernel.target);
        let Storage::Memory(memory) = &mut kernel.buffers[buffer.index()].storage else { continue };
        // Weights are packed as their buffer holds them.
        let is_as_stored = is_weight
            || (memory.scalar, memory.contiguous(), memory.layout)
                == (in_memory(ty.element), Axis::Column, Layout::EMPTY);
        if is_as_stored && target.async_copies {
            memory.ring = Some(Ring { counter: it.counter, stages: 2 });
            (region.sink, waits) = (Sink::Copy(buffer, value), true);
        } else {
            // Each vector waits as it was loaded.
            let fragment = region.layout.fragment_of(ty.shape);
            let vector = match is_weight {
                true => Type::Vector(carrier(target, ty.element), fragment.components() as u8),
                false => Type::Vector(
                    in_memory(ty.element),
                    fragment.parts(Input::Register, Axis::Column) as u8,
                ),
            };
            let storage = Storage::Registers(region.layout, vector);
            let waiting = kernel.add_buffer(Buffer { storage, ..kernel.buffer(buffer).clone() });
            let mut arrival = Region::new(region.shape, region.layout, Sink::Write(buffer, value));
            arrival.reads.push(Read { value, buffer: waiting });
            arrivals.push(arrival.into());
            region.sink = Sink::Write(waiting, value);
        }
        early.push(Statement::Region(region));
    }
    if !early.is_empty() {
        it.prologue.push(Statement::Ahead(0, early.clone()));
        let start = waits
            .then_some(Statement::Wait)
            .into_iter()
            .chain(arrivals)
            .chain([Statement::Ahead(1, early)]);
        it.body.splice(..0, start);
    }
}
