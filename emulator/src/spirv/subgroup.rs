//! Moves and votes between lanes. Reading a lane that is inactive or absent gives poison.

use rspirv::spirv::Op;

use super::decoder::Decoder;
use super::ensure;
use super::number::POISON;
use super::parse::Instruction;
use crate::{Class, Result};

impl Decoder<'_> {
    pub fn subgroup(&mut self, i: &Instruction) -> Result<()> {
        match i.place.op {
            Op::GroupNonUniformShuffle | Op::GroupNonUniformBroadcast => {
                self.shuffle(i, |_, source, _| source)
            }
            Op::GroupNonUniformShuffleXor => self.shuffle(i, |lane, mask, _| lane ^ mask),
            Op::GroupNonUniformShuffleUp => self.shuffle(i, |lane, by, _| lane.wrapping_sub(by)),
            Op::GroupNonUniformShuffleDown => self.shuffle(i, |lane, by, _| lane.wrapping_add(by)),
            Op::GroupNonUniformBroadcastFirst => self.shuffle(i, |_, _, first| first),
            Op::GroupNonUniformElect => {
                let result = self.result(i)?.row;
                self.emit(i, Class::CrossLane, move |context| {
                    let first = context.active_lanes().next();
                    context.set(result, |lane| u64::from(Some(lane) == first));
                    Ok(())
                })
            }
            Op::GroupNonUniformAll => self.vote(i, 0),
            Op::GroupNonUniformAny => self.vote(i, 1),
            _ => self.matrix(i),
        }
    }

    /// Each lane reads the lane `source(own number, last operand, first active lane)`.
    fn shuffle(
        &mut self,
        i: &Instruction,
        source: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        let (value, result) = (self.operand(i, 1)?.span(), self.result(i)?.span());
        ensure!(value.rows == result.rows, "the result's type does not fit the operand");
        let selector = self.operand(i, i.words.len() - 1)?.row;
        let needs_uniform = i.place.op == Op::GroupNonUniformBroadcast;
        self.emit(i, Class::CrossLane, move |context| {
            if needs_uniform {
                context.uniform(selector, "lane number")?;
            }
            let (selector, active) = (context.row(selector), context.active);
            let first = active.trailing_zeros().into();
            for component in 0..value.rows {
                let values = context.row(value.row + component);
                context.set(result.row + component, |lane| {
                    let from = source(lane as u64, selector[lane].get(), first);
                    let defined = from < 64 && active >> from & 1 == 1;
                    if defined { values[from as usize].get() } else { POISON & result.mask }
                });
            }
            Ok(())
        })
    }

    /// The result is `decisive` if any lane's predicate is, and otherwise its opposite.
    fn vote(&mut self, i: &Instruction, decisive: u64) -> Result<()> {
        let (predicate, result) = (self.scalar(i, 1)?, self.result(i)?.row);
        self.emit(i, Class::CrossLane, move |context| {
            let predicate = context.row(predicate);
            let decided = context.active_lanes().any(|lane| predicate[lane].get() == decisive);
            context.set(result, |_| decisive ^ u64::from(!decided));
            Ok(())
        })
    }
}
