//! Control flow: inlines every call, and lays blocks out in the order that the machine needs.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{Op, Scope};

use super::decoder::{Decoder, MOST_ROWS, Value};
use super::machine::Action;
use super::parse::{Block, Function, Instruction, literal};
use super::{ensure, fail};
use crate::{Class, Error, Result};

const MOST_NESTED_CALLS: usize = 64;

/// One inlined copy of a function.
struct Frame<'a> {
    /// The blocks, with their labels in the program, by id.
    blocks: HashMap<u32, (&'a Block, usize)>,
    /// For each phi, the rows in which a lane's last block leaves its value. They are not the
    /// phi's own rows, as all phis of a block take their values at once.
    incoming: HashMap<u32, Value>,
    result: Option<Value>,
    end: usize,
}

impl<'a> Frame<'a> {
    fn block(&self, id: u32) -> Result<(&'a Block, usize)> {
        self.blocks.get(&id).copied().ok_or_else(|| Error(format!("%{id} is not a block")))
    }
}

/// The values and blocks of a branch's cases, and its default block.
fn targets(i: &Instruction, selector_words: usize) -> Result<(Vec<(u64, u32)>, u32)> {
    Ok(match i.place.op {
        Op::BranchConditional => (vec![(1, i.word(1)?)], i.word(2)?),
        Op::Switch => {
            let cases = i.words_from(2).chunks_exact(selector_words + 1);
            let case = |words: &[u32]| (literal(&words[..selector_words]), words[selector_words]);
            (cases.map(case).collect(), i.word(1)?)
        }
        _ => (Vec::new(), i.word(0)?),
    })
}

impl<'a> Decoder<'a> {
    pub fn inline(&mut self, id: u32, arguments: &[Value], result: Option<Value>) -> Result<()> {
        let Some(function) = self.module.functions.get(&id) else {
            return fail(format!("%{id} is not a function"));
        };
        ensure!(!self.calls.contains(&id), "function %{id} is recursive");
        let small = self.calls.len() < MOST_NESTED_CALLS && self.program.steps.len() < MOST_ROWS;
        ensure!(small, "the kernel is too large to inline");
        self.calls.push(id);
        self.values.extend(function.parameters.iter().copied().zip(arguments.iter().cloned()));
        let blocks = function.blocks.iter().map(|b| (b.label, (b, self.new_label()))).collect();
        let mut frame = Frame { blocks, incoming: HashMap::new(), result, end: self.new_label() };
        for block in self.structured_order(function, &frame)? {
            self.program.labels[frame.block(block.label)?.1] = self.program.steps.len();
            for i in &block.body {
                self.control(i, block.label, &mut frame).map_err(|cause| i.place.blame(cause))?;
            }
        }
        self.program.labels[frame.end] = self.program.steps.len();
        self.calls.pop();
        Ok(())
    }

    fn new_label(&mut self) -> usize {
        self.program.labels.push(0);
        self.program.labels.len() - 1
    }

    /// The words in each of a switch's literals. The selector may not be decoded yet.
    fn selector_words(&self, i: &Instruction, function: &Function) -> Result<usize> {
        if i.place.op != Op::Switch {
            return Ok(1);
        }
        let selector = i.word(0)?;
        let mut body = function.blocks.iter().flat_map(|block| &block.body);
        let ty = match body.find(|other| other.place.id == selector) {
            Some(definition) => self.ty(definition.ty)?,
            None => self.value(selector)?.ty,
        };
        Ok(ty.number.bits().div_ceil(32) as usize)
    }

    /// The reachable blocks in reverse post-order. A header's merge block is visited first and its
    /// continue target second, which puts them after the construct's body.
    fn structured_order(&self, function: &Function, frame: &Frame<'a>) -> Result<Vec<&'a Block>> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack = vec![(function.blocks[0].label, false)];
        while let Some((id, finished)) = stack.pop() {
            let block = frame.block(id)?.0;
            if finished {
                order.push(block);
            } else if seen.insert(id) {
                stack.push((id, true));
                for i in block.body.iter().rev().take(2) {
                    let next = match i.place.op {
                        Op::Branch | Op::BranchConditional | Op::Switch => {
                            let (cases, default) = targets(i, self.selector_words(i, function)?)?;
                            cases.iter().map(|case| case.1).chain([default]).collect()
                        }
                        Op::SelectionMerge => vec![i.word(0)?],
                        Op::LoopMerge => vec![i.word(1)?, i.word(0)?],
                        _ => Vec::new(),
                    };
                    stack.extend(next.into_iter().map(|id| (id, false)));
                }
            }
        }
        order.reverse();
        Ok(order)
    }

    fn control(&mut self, i: &Instruction, block: u32, frame: &mut Frame<'a>) -> Result<()> {
        match i.place.op {
            Op::SelectionMerge | Op::LoopMerge | Op::Nop => Ok(()),
            Op::Phi => {
                let (incoming, result) = (self.incoming(i, frame)?, self.result(i)?);
                self.copy(i, None, &result, incoming.rows())
            }
            Op::Branch | Op::BranchConditional | Op::Switch => self.branch(i, block, frame),
            Op::Return | Op::ReturnValue => {
                if let Some(result) = &frame.result {
                    self.copy(i, None, result, self.operand(i, 0)?.rows())?;
                }
                let jump = Action::Branch { selector_row: 0, cases: vec![], default: frame.end };
                self.push(i.place, Some(Class::Scalar), jump);
                Ok(())
            }
            Op::Unreachable => self.emit(i, None, |_| fail("a lane reached it")),
            Op::FunctionCall => {
                let arguments = i.words_from(1).iter().map(|&id| self.value(id));
                let arguments = arguments.collect::<Result<Vec<_>>>()?;
                let result = self.types.contains_key(&i.ty).then(|| self.result(i)).transpose()?;
                self.inline(i.word(0)?, &arguments, result)
            }
            Op::ControlBarrier if self.literal(i.word(0)?)? == Scope::Workgroup as u64 => {
                self.push(i.place, Some(Class::Wait), Action::Barrier);
                Ok(())
            }
            // A subgroup's lanes run in lockstep, and every write is visible at once.
            Op::ControlBarrier | Op::MemoryBarrier => self.emit(i, Class::Wait, |_| Ok(())),
            _ => self.access(i),
        }
    }

    fn incoming(&mut self, phi: &Instruction, frame: &mut Frame<'a>) -> Result<Value> {
        if let Some(rows) = frame.incoming.get(&phi.place.id) {
            return Ok(rows.clone());
        }
        let rows = self.allocate(self.ty(phi.ty)?)?;
        frame.incoming.insert(phi.place.id, rows.clone());
        Ok(rows)
    }

    fn branch(&mut self, i: &Instruction, block: u32, frame: &mut Frame<'a>) -> Result<()> {
        let selector = self.operand(i, 0).ok().map(|selector| selector.span());
        ensure!(selector.is_some() || i.place.op == Op::Branch, "the selector is not defined");
        let (selector_row, mask) = selector.map_or((0, 0), |span| (span.row, span.mask));
        let (cases, default) = targets(i, 1 + usize::from(mask == u64::MAX))?;
        for target in cases.iter().map(|case| case.1).chain([default]) {
            for phi in frame.block(target)?.0.body.iter().take_while(|i| i.place.op == Op::Phi) {
                let Some(pair) = phi.words.chunks_exact(2).find(|pair| pair[1] == block) else {
                    return Err(phi.place.blame(format!("it has no value for block %{block}")));
                };
                let incoming = self.incoming(phi, frame)?;
                self.copy(phi, None, &incoming, self.value(pair[0])?.rows())?;
            }
        }
        let cases = cases.iter().map(|&(value, id)| Ok((value & mask, frame.block(id)?.1)));
        let (cases, default) = (cases.collect::<Result<_>>()?, frame.block(default)?.1);
        self.push(i.place, Some(Class::Scalar), Action::Branch { selector_row, cases, default });
        Ok(())
    }
}
