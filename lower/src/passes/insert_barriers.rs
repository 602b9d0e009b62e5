//! Puts a barrier before each statement that could otherwise meet another lane's earlier access.
//!
//! Barriers stand between statements only, where control flow is alike for the whole workgroup.

use std::ops::Range;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::Barrier;
use tilekiln_ir::placed::{self, Block, BufferId, Kernel, Region, Sink, Space, Statement};
use tilekiln_ir::tile::Op;

/// An access to bytes of one of the workgroup's memories, or else to whole tensors by number.
#[derive(Clone, PartialEq)]
struct Touch {
    space: Option<Space>,
    range: Range<u32>,
    writes: bool,
}

impl Touch {
    /// The barrier that orders it.
    fn barrier(&self) -> Barrier {
        if self.space == Some(Space::Shared) {
            Barrier::Workgroup
        } else {
            Barrier::WorkgroupGlobal
        }
    }

    fn clashes(&self, other: &Touch) -> bool {
        let overlap = self.range.start < other.range.end && other.range.start < self.range.end;
        self.space == other.space && overlap && (self.writes || other.writes)
    }
}

/// The accesses that no barrier has ordered yet.
type Pending = Vec<Touch>;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let mut body = kernel.body.take();
    body.iter_mut().for_each(|body| block(kernel, body, &mut Pending::new()));
    kernel.body = body;
    Ok(())
}

fn block(kernel: &Kernel, statements: &mut Block, pending: &mut Pending) {
    let mut has_waited = false;
    for mut statement in std::mem::take(statements) {
        // What came before a loop is waited for once, not in every iteration.
        let covered = match &statement {
            Statement::For(_) | Statement::Ahead(..) => {
                placed::regions(std::slice::from_ref(&statement))
            }
            _ => statement.region().into_iter().collect(),
        };
        let touches = covered.into_iter().flat_map(|region| touches(kernel, region));
        let needed = touches
            .filter(|touch| pending.iter().any(|it| it.clashes(touch)))
            .map(|it| it.barrier())
            .max();
        // A copy's own write is never pending: a barrier after each wait covers every lane's.
        let lands = std::mem::replace(&mut has_waited, statement == Statement::Wait);
        let lands = lands && !matches!(statement, Statement::Barrier(_));
        if let Some(needed) = needed.max(lands.then_some(Barrier::Workgroup)) {
            match statements.last_mut() {
                Some(Statement::Barrier(scope)) => *scope = needed.max(*scope),
                _ => statements.push(Statement::Barrier(needed)),
            }
            pending.retain(|touch| touch.barrier() > needed);
        }
        if let Some(region) = statement.region().filter(|it| !matches!(it.sink, Sink::Copy(..))) {
            merge(pending, self::touches(kernel, region));
        }
        match &mut statement {
            Statement::Region(_) | Statement::Wait => {}
            Statement::Barrier(scope) => pending.retain(|touch| touch.barrier() > *scope),
            Statement::Ahead(_, inner) => perhaps(kernel, inner, pending),
            Statement::For(it) => {
                block(kernel, &mut it.prologue, pending);
                // Barriers are only ever added, so a second iteration leaves nothing new for a third.
                (0..2).for_each(|_| perhaps(kernel, &mut it.body, pending));
            }
            Statement::If(_, then, otherwise) => {
                let mut other = pending.clone();
                block(kernel, then, pending);
                block(kernel, otherwise, &mut other);
                merge(pending, other);
            }
        }
        statements.push(statement);
    }
}

/// For a block that may not run.
fn perhaps(kernel: &Kernel, statements: &mut Block, pending: &mut Pending) {
    let mut after = pending.clone();
    block(kernel, statements, &mut after);
    merge(pending, after);
}

fn merge(pending: &mut Pending, more: Pending) {
    for touch in more {
        if !pending.contains(&touch) {
            pending.push(touch);
        }
    }
}

fn in_buffer(kernel: &Kernel, buffer: BufferId, writes: bool) -> Option<Touch> {
    let (memory, bytes) = (kernel.buffer(buffer).memory()?, kernel.buffer(buffer).bytes());
    let start = memory.offset_bytes?;
    Some(Touch { space: Some(memory.space), range: start..start.saturating_add(bytes), writes })
}

fn touches(kernel: &Kernel, region: &Region) -> Pending {
    let buffers = region
        .reads
        .iter()
        .map(|read| (read.buffer, false))
        .chain(region.writes().map(|it| (it, true)));
    let loads = region
        .loads()
        .filter(|&(_, tensor, _)| kernel.tile.signature.tensors[tensor as usize].writable);
    let stored = match &region.sink {
        Sink::Store(inst, _) => Some(match inst.op {
            Op::Store(tensor, ..) => tensor..tensor + 1,
            // An atomic operation orders the accesses of the whole workgroup, to every tensor.
            _ => 0..u32::MAX,
        }),
        _ => None,
    };
    let tensors = loads
        .map(|(_, tensor, _)| (tensor..tensor + 1, false))
        .chain(stored.map(|range| (range, true)));
    let tensors = tensors.map(|(range, writes)| Touch { space: None, range, writes });
    buffers
        .filter_map(|(buffer, writes)| in_buffer(kernel, buffer, writes))
        .chain(tensors)
        .collect()
}
