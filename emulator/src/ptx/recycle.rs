//! Lets short-lived registers share rows, which keeps a warp's state in the processor's cache:
//! compilers name a new register for every value.
//!
//! A register shares only if it is used in one basic block, and first written there without a
//! guard. No lane can then read it unwritten, so poison shows wherever it would have.

use super::Program;
use super::instruction::{Instruction, Operation};
use super::registers::{Initial, Register};

#[derive(Clone, Copy)]
struct Life {
    block: usize,
    last_use: usize,
    is_short: bool,
}

pub fn share_registers(program: &mut Program) {
    let mut lives = lives(program);
    let mut rows = vec![None; lives.len()];
    // The first row keeps its place: it is the constant zero.
    let mut initials = vec![program.registers[0]];
    rows[0] = Some(0);
    let (mut free, mut ending) = (Vec::new(), Vec::new());
    for (at, instruction) in program.instructions.iter_mut().enumerate() {
        for (register, _) in uses(instruction) {
            let name = *register as usize;
            let life = lives[name].as_mut().filter(|life| life.is_short);
            *register = *rows[name].get_or_insert_with(|| {
                life.as_ref().and_then(|_| free.pop()).unwrap_or_else(|| {
                    initials.push(program.registers[name]);
                    initials.len() as Register - 1
                })
            });
            if let Some(life) = life.filter(|life| life.last_use == at) {
                life.is_short = false;
                ending.push(*register);
            }
        }
        free.append(&mut ending);
    }
    program.registers = initials;
}

/// An instruction's registers, reads first, each with whether it is certainly overwritten.
fn uses(instruction: &mut Instruction) -> impl Iterator<Item = (&mut Register, bool)> {
    let always = instruction.guard.is_none();
    let guard = instruction.guard.iter_mut().map(|guard| &mut guard.predicate);
    let reads = guard.chain(&mut instruction.sources).map(|register| (register, false));
    reads.chain(instruction.destinations.iter_mut().map(move |register| (register, always)))
}

fn lives(program: &mut Program) -> Vec<Option<Life>> {
    // Leaving a block early cannot skip a write, so only branch targets divide blocks.
    let mut is_target = vec![false; program.instructions.len()];
    for instruction in &program.instructions {
        if let Operation::Branch { target } = instruction.operation {
            is_target[target] = true;
        }
    }
    let mut lives: Vec<Option<Life>> = vec![None; program.registers.len()];
    let mut block = 0;
    for (at, instruction) in program.instructions.iter_mut().enumerate() {
        block += usize::from(is_target[at]);
        for (&mut register, overwrites) in uses(instruction) {
            let is_short = overwrites && program.registers[register as usize] == Initial::Poison;
            let life =
                lives[register as usize].get_or_insert(Life { block, last_use: at, is_short });
            life.last_use = at;
            life.is_short &= life.block == block;
        }
    }
    lives
}
