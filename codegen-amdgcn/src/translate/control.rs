//! Loops, branches and barriers.

use super::{Operand, Result, Translator};
use crate::llvm::raw;
use inkwell::basic_block::BasicBlock;
use inkwell::{AtomicOrdering, IntPredicate};
use tilekiln_ir::lane::{self, Address, Barrier, Block, Op, Pin, Space, Value};

impl<'c> Translator<'c, '_> {
    pub(super) fn new_block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.kernel, name)
    }

    fn current_block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder is always in a block")
    }

    /// Goes on in `block`, which moves so that the text reads in program order.
    fn continue_in(&self, block: BasicBlock<'c>) -> Result<()> {
        block.move_after(self.current_block()).map_err(|()| "a block is in no function")?;
        self.builder.position_at_end(block);
        Ok(())
    }

    pub(super) fn repeat(&mut self, counter: Value, count: Value, body: &Block) -> Result<()> {
        let count = self.get(count).into_int_value();
        let [zero, one] = [0, 1].map(|number| self.word(number).into_int_value());
        let (before, start, after) =
            (self.current_block(), self.new_block("loop"), self.new_block("after"));
        let runs = self.builder.build_int_compare(IntPredicate::SLT, zero, count, "")?;
        self.builder.build_conditional_branch(runs, start, after)?;

        self.continue_in(start)?;
        let index = self.builder.build_phi(zero.get_type(), "")?;
        self.values[counter.index()] = Some(index.as_basic_value());
        // A tile is in shared memory to keep it out of registers. Without this fence, which costs
        // no instruction, LLVM would load all of it ahead of the loop and spill it.
        let mut reads_shared = false;
        lane::walk(body, &mut |inst| {
            reads_shared |= matches!(inst.op, Op::Load(Address { space: Space::Shared, .. }, _));
        });
        if reads_shared {
            raw::fence(self.context, &self.builder, AtomicOrdering::Acquire, "wavefront");
        }
        self.exits.push(after);
        self.block(body)?;
        self.exits.pop();
        let next =
            self.builder.build_int_nsw_add(index.as_basic_value().into_int_value(), one, "")?;
        index.add_incoming(&[(&zero, before), (&next, self.current_block())]);
        let again = self.builder.build_int_compare(IntPredicate::SLT, next, count, "")?;
        let back = self.builder.build_conditional_branch(again, start, after)?;
        raw::set_loop_property(self.context, back, "llvm.loop.unroll.disable");
        self.continue_in(after)
    }

    pub(super) fn leave(&self, condition: Value) -> Result<()> {
        let (after, rest) =
            (*self.exits.last().ok_or("`break` is in no loop")?, self.new_block("stay"));
        self.builder.build_conditional_branch(self.get(condition).into_int_value(), after, rest)?;
        self.continue_in(rest)
    }

    pub(super) fn branch(&mut self, condition: Value, then: &Block, other: &Block) -> Result<()> {
        let [yes, no, after] = ["then", "else", "after"].map(|name| self.new_block(name));
        self.builder.build_conditional_branch(self.get(condition).into_int_value(), yes, no)?;
        for (start, body) in [(yes, then), (no, other)] {
            self.continue_in(start)?;
            self.block(body)?;
            self.builder.build_unconditional_branch(after)?;
        }
        self.continue_in(after)
    }

    /// Runs `access` in the lanes where the guard holds. In the others its result is zero.
    pub(super) fn guarded(
        &self,
        guard: Option<Value>,
        access: impl FnOnce() -> Result<Option<Operand<'c>>>,
    ) -> Result<Option<Operand<'c>>> {
        let Some(guard) = guard else { return access() };
        let (before, inside, after) =
            (self.current_block(), self.new_block("guarded"), self.new_block("after"));
        self.builder.build_conditional_branch(self.get(guard).into_int_value(), inside, after)?;
        self.continue_in(inside)?;
        let result = access()?;
        self.builder.build_unconditional_branch(after)?;
        self.continue_in(after)?;
        let Some(result) = result else { return Ok(None) };
        let merged = self.builder.build_phi(result.get_type(), "")?;
        merged.add_incoming(&[(&result, inside), (&result.get_type().const_zero(), before)]);
        Ok(Some(merged.as_basic_value()))
    }

    pub(super) fn pin(&self, pin: Pin) -> Result<()> {
        // The masks of `llvm.amdgcn.sched.barrier` for what may pass: vector and scalar arithmetic,
        // accesses to shared memory, and transcendental functions.
        const PASSING: u32 = 0x2 | 0x4 | 0x80 | 0x100 | 0x200 | 0x400;
        match pin {
            Pin::Loads => {
                self.invoke("amdgcn.sched.barrier", None, &[self.word(PASSING)]).map(drop)
            }
            Pin::Shared => self.barrier(Barrier::Subgroup),
        }
    }

    pub(super) fn barrier(&self, barrier: Barrier) -> Result<()> {
        let (scope, wait) = match barrier {
            Barrier::Subgroup => ("wavefront", "amdgcn.wave.barrier"),
            Barrier::Workgroup | Barrier::WorkgroupGlobal => ("workgroup", "amdgcn.s.barrier"),
        };
        let release = raw::fence(self.context, &self.builder, AtomicOrdering::Release, scope);
        self.invoke(wait, None, &[])?;
        let acquire = raw::fence(self.context, &self.builder, AtomicOrdering::Acquire, scope);
        if barrier != Barrier::WorkgroupGlobal {
            // Otherwise the fences wait for global loads in flight, and invalidate their cache.
            let words = ["amdgpu-synchronize-as", "local"];
            let words = words.map(|word| self.context.metadata_string(word).into());
            let shared_only = self.context.metadata_node(&words);
            for fence in [release, acquire] {
                fence.set_metadata(shared_only, self.context.get_kind_id("mmra"))?;
            }
        }
        Ok(())
    }
}
