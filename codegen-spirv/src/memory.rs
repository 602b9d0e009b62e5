//! Arguments, loads, stores, atomics and private arrays.
//!
//! Shared memory is one pool, seen through a block for each type that is accessed, or else as
//! words. Accesses that another lane may observe are marked non-private; barriers and atomics make
//! them available and visible, so that an access itself never goes around a cache.

use crate::needs::Need;
use crate::types::{Declaration, Kind, Native};
use crate::values::Register;
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, MemoryAccess, MemorySemantics, Op, Scope, StorageClass, Word};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::{
    self, Address, Atomic, Barrier, Binary, Inst, Ordering, Space, Type, Update, Value,
};

/// One instruction that touches memory, with its operands at hand.
pub struct Step {
    pub op: Op,
    pub operands: Vec<Operand>,
    /// The type of its result, if SPIR-V gives it one.
    pub native: Option<Native>,
}

/// The instructions of one load, store or atomic. Their results, in order, make up its own.
pub struct Access {
    pub steps: Vec<Step>,
    /// For a load of part of a word, the bit at which that starts.
    pub shift: Option<Word>,
}

impl From<Step> for Access {
    fn from(step: Step) -> Access {
        Access { steps: vec![step], shift: None }
    }
}

/// The guard of a load, store or atomic.
pub fn guard_of(inst: &Inst) -> Option<Value> {
    match inst.op {
        lane::Op::Load(_, guard) | lane::Op::Store(.., guard) | lane::Op::Atomic(.., guard) => {
            guard
        }
        _ => None,
    }
}

impl Selector<'_> {
    /// A field of the argument block or table: a 32-bit number or a 64-bit address.
    pub fn argument(&mut self, field: u32) -> Word {
        let abi = &self.function.abi;
        let kind = |bytes| Native::from(if bytes == 8 { Kind::U64 } else { Kind::U32 });
        let argument = abi.arguments[field as usize];
        let native = kind(argument.kind.bytes());
        if argument.in_table {
            let (table, ty) =
                (self.buffer_view(abi.table_field(), vec![], native), self.out.ty(native));
            let [member, index] =
                [0, argument.offset_bytes / native.bytes()].map(|number| self.out.number(number));
            let pointer =
                self.chain(StorageClass::PhysicalStorageBuffer, ty, &[table, member, index]);
            let aligned = self.memory_operands(Space::Global(abi.table_field()), native.bytes());
            return self.out.once(Op::Load, ty, [ids(&[pointer]), aligned].concat());
        }
        let block = self.out.declare(Declaration::Arguments, |out| {
            let members: Vec<_> = (abi.block_fields())
                .map(|argument| (out.ty(kind(argument.kind.bytes())), argument.offset_bytes))
                .collect();
            let ty = out.block_type(&members);
            out.variable(StorageClass::PushConstant, ty)
        });
        let (ty, member) = (self.out.ty(native), self.out.number(abi.block_position(field)));
        let pointer = self.chain(StorageClass::PushConstant, ty, &[block, member]);
        self.out.once(Op::Load, ty, ids(&[pointer]))
    }

    /// A pointer to a part, of type `ty`, of what the first operand points to.
    pub fn chain(&mut self, class: StorageClass, ty: Word, operands: &[Word]) -> Word {
        let pointer = self.out.pointer(class, ty);
        self.out.once(Op::AccessChain, pointer, ids(operands))
    }

    /// A pointer to the `element` at `address`. Where `reachable` is false, it is to the start of
    /// the space instead.
    pub fn pointer(&mut self, address: Address, element: Native, reachable: Option<Value>) -> Word {
        let (offset, known_bytes) = self.offset(address, element.bytes(), reachable);
        let (class, block, index) = match address.space {
            Space::Shared => {
                let index = self.index(offset, known_bytes, element.bytes());
                (StorageClass::Workgroup, self.shared_view(element), index)
            }
            Space::Global(field) => {
                let offset = offset.map(|it| self.out.scalar(Op::UConvert, Kind::U64, &[it]));
                let far = address.far_bytes.map(|halves| self.far(halves, reachable));
                let block =
                    self.buffer_view(field, offset.into_iter().chain(far).collect(), element);
                let index = self.index(None, known_bytes, element.bytes());
                (StorageClass::PhysicalStorageBuffer, block, index)
            }
        };
        let (ty, member) = (self.out.ty(element), self.out.number(0));
        self.chain(class, ty, &[block, member, index])
    }

    /// An address as what varies, and what is known at compile time. That is added last, so that
    /// accesses share the rest and a driver can put it in the instruction's offset. Beside a part
    /// that varies, it is a multiple of `unit_bytes`.
    pub fn offset(
        &mut self,
        address: Address,
        unit_bytes: u32,
        reachable: Option<Value>,
    ) -> (Option<Word>, u32) {
        let (offset, known_bytes) = match self.values.number(address.offset_bytes) {
            Some(bytes) => (None, bytes.wrapping_add(address.constant_bytes)),
            None => (Some(self.operand(address.offset_bytes)), address.constant_bytes),
        };
        if reachable.is_none() && (offset.is_none() || known_bytes % unit_bytes == 0) {
            return (offset, known_bytes);
        }
        let mut sum = match offset {
            Some(offset) => self.out.unless_zero(Op::IAdd, offset, known_bytes),
            None => self.out.number(known_bytes),
        };
        if let Some(reachable) = reachable {
            let operands = [self.operand(reachable), sum, self.out.number(0)];
            sum = self.out.scalar(Op::Select, Kind::U32, &operands);
        }
        (Some(sum), 0)
    }

    /// The number of the element of `unit_bytes` at a result of `offset`.
    pub fn index(&mut self, offset: Option<Word>, known_bytes: u32, unit_bytes: u32) -> Word {
        let Some(offset) = offset else { return self.out.number(known_bytes / unit_bytes) };
        let index = self.out.unless_zero(Op::ShiftRightLogical, offset, unit_bytes.ilog2());
        self.out.unless_zero(Op::IAdd, index, known_bytes / unit_bytes)
    }

    fn need_narrow(&mut self, element: Native, [bytes, halves]: [Need; 2]) {
        match element.bytes() {
            1 => self.out.need(bytes),
            2 => self.out.need(halves),
            _ => {}
        }
    }

    fn shared_view(&mut self, element: Native) -> Word {
        self.out.need(Need::Shared);
        self.need_narrow(element, [Need::Shared8, Need::Shared16]);
        let length = (self.function.abi.shared_bytes / element.bytes()).max(1);
        self.out.declare(Declaration::SharedView(element), |out| {
            let block = out.array_block(element, Some(length));
            let view = out.variable(StorageClass::Workgroup, block);
            out.shared_views.push(view);
            view
        })
    }

    /// The far part of an address, or zero where it is not `reachable`.
    fn far(&mut self, halves: [Value; 2], reachable: Option<Value>) -> Word {
        let [low, high] = halves.map(|half| {
            let mut word = self.operand(half);
            if let Some(reachable) = reachable {
                let operands = [self.operand(reachable), word, self.out.number(0)];
                word = self.out.scalar(Op::Select, Kind::U32, &operands);
            }
            self.out.scalar(Op::UConvert, Kind::U64, &[word])
        });
        let width = self.out.number(32);
        let high = self.out.scalar(Op::ShiftLeftLogical, Kind::U64, &[high, width]);
        self.out.scalar(Op::BitwiseOr, Kind::U64, &[high, low])
    }

    /// A pointer to a buffer from the sum of some 64-bit offsets on, as an array of `element`.
    fn buffer_view(&mut self, field: u32, offsets: Vec<Word>, element: Native) -> Word {
        self.need_narrow(element, [Need::Global8, Need::Global16]);
        let mut address = self.argument(field);
        for offset in offsets {
            address = self.out.scalar(Op::IAdd, Kind::U64, &[address, offset]);
        }
        self.buffer_at(address, element, self.written_buffers[field as usize])
    }

    /// A pointer to the array of `element` at an address.
    pub fn buffer_at(&mut self, address: Word, element: Native, written: bool) -> Word {
        let block = self.out.declare(Declaration::Buffer(element, written), |out| {
            let block = out.array_block(element, None);
            if !written {
                // This lets a driver move the loads across stores and barriers.
                out.builder.member_decorate(block, 0, Decoration::NonWritable, []);
            }
            block
        });
        let pointer = self.out.pointer(StorageClass::PhysicalStorageBuffer, block);
        self.out.once(Op::ConvertUToPtr, pointer, ids(&[address]))
    }

    /// The memory operands of an access to `space`.
    pub fn memory_operands(&self, space: Space, alignment_bytes: u32) -> Vec<Operand> {
        let Space::Global(field) = space else {
            return vec![MemoryAccess::NON_PRIVATE_POINTER.into()];
        };
        let mut access = MemoryAccess::ALIGNED;
        access.set(MemoryAccess::NON_PRIVATE_POINTER, self.written_buffers[field as usize]);
        vec![access.into(), alignment_bytes.into()]
    }

    /// Loads, stores or atomics with one guard, of which none reads another's result. They share
    /// a branch, in which nothing waits for a load.
    pub fn access(&mut self, run: &[Inst]) -> Result {
        let accesses = run.iter().map(|inst| self.prepare(inst)).collect::<Result<Vec<_>>>()?;
        let skip = run.first().and_then(guard_of).map(|guard| {
            let (guard, before) = (self.operand(guard), self.out.label());
            let (inside, end) = (self.out.id(), self.out.id());
            self.choose(guard, [inside, end], end);
            (before, inside, end)
        });
        let mut results = Vec::new();
        for (inst, Access { steps, shift }) in run.iter().zip(accesses) {
            let mut parts = Vec::new();
            for Step { op, operands, native } in steps {
                if let Some(native) = native {
                    let ty = self.out.ty(native);
                    parts.push(Register(self.out.compute(op, ty, operands), native));
                } else {
                    self.out.effect(op, operands);
                }
            }
            results.extend(inst.result.map(|value| (value, parts, shift)));
        }
        if let Some((before, inside, end)) = skip {
            self.out.branch(end, end);
            for Register(id, native) in results.iter_mut().flat_map(|result| &mut result.1) {
                let ty = self.out.ty(*native);
                let zero = self.out.plain(Op::ConstantNull, Some(ty), vec![]);
                *id = self.out.compute(Op::Phi, ty, ids(&[*id, inside, zero, before]));
            }
        }
        for (value, parts, shift) in results {
            let mut ids: Vec<_> = parts.iter().map(|part| part.0).collect();
            if let Some(shift) = shift {
                ids[0] = self.out.scalar(Op::ShiftRightLogical, Kind::U32, &[ids[0], shift]);
            }
            self.define(value, parts[0].1, &ids);
        }
        Ok(())
    }

    fn prepare(&mut self, inst: &Inst) -> Result<Access> {
        Ok(match (&inst.op, inst.result) {
            (&lane::Op::Load(address, guard), Some(result)) => {
                let reachable = guard.filter(|_| self.function.target.speculates_loads);
                let native = self.moving(result);
                if self.is_in_words(address) {
                    return Ok(self.load_words(address, native.bytes(), reachable));
                }
                let mut operands = ids(&[self.pointer(address, native, reachable)]);
                operands.extend(self.memory_operands(address.space, native.bytes()));
                Step { op: Op::Load, operands, native: Some(native) }.into()
            }
            (&lane::Op::Store(address, value, _), _) if self.is_in_words(address) => {
                self.store_words(address, value)
            }
            (&lane::Op::Store(address, value, _), _) => {
                let native = self.moving(value);
                let mut operands =
                    ids(&[self.pointer(address, native, None), self.read(value, native)]);
                operands.extend(self.memory_operands(address.space, native.bytes()));
                Step { op: Op::Store, operands, native: None }.into()
            }
            (&lane::Op::Atomic(atomic, address, value, _), _) => {
                self.atomic(atomic, address, value).into()
            }
            (op, _) => return Err(Diagnostic::internal(format!("{op:?} has no result"))),
        })
    }

    fn atomic(&mut self, atomic: Atomic, address: Address, value: Value) -> Step {
        let native = self.native(value);
        let op = match atomic.update {
            Update::By(_) if native.0 == Kind::F32 => {
                self.out.need(Need::FloatAtomics);
                Op::AtomicFAddEXT
            }
            Update::By(Binary::Min) => Op::AtomicUMin,
            Update::By(Binary::Max) => Op::AtomicUMax,
            Update::By(Binary::MinSigned) => Op::AtomicSMin,
            Update::By(Binary::MaxSigned) => Op::AtomicSMax,
            Update::By(Binary::And) => Op::AtomicAnd,
            Update::By(Binary::Or) => Op::AtomicOr,
            Update::By(Binary::Xor) => Op::AtomicXor,
            Update::By(_) => Op::AtomicIAdd,
            Update::Exchange => Op::AtomicExchange,
            Update::ExchangeIf(_) => Op::AtomicCompareExchange,
        };
        // A launch runs on one queue, and this scope needs no feature, unlike the device's.
        let scope = self.scope(Scope::QueueFamily);
        let order = self.order(atomic.ordering, MemorySemantics::UNIFORM_MEMORY);
        let (pointer, value) = (self.pointer(address, native, None), self.read(value, native));
        let mut operands = vec![Operand::IdRef(pointer), scope, order, Operand::IdRef(value)];
        if let Update::ExchangeIf(expected) = atomic.update {
            // One that fails writes nothing, and so cannot release.
            let acquires = matches!(atomic.ordering, Ordering::Acquire | Ordering::AcquireRelease);
            let unequal = if acquires { Ordering::Acquire } else { Ordering::Relaxed };
            operands.insert(3, self.order(unequal, MemorySemantics::UNIFORM_MEMORY));
            operands.push(Operand::IdRef(self.operand(expected)));
        }
        Step { op, operands, native: Some(native) }
    }

    pub fn scope(&mut self, scope: Scope) -> Operand {
        Operand::IdScope(self.out.number(scope as u32))
    }

    /// An ordering of these memories.
    fn order(&mut self, ordering: Ordering, memories: MemorySemantics) -> Operand {
        let [visible, available] = [MemorySemantics::MAKE_VISIBLE, MemorySemantics::MAKE_AVAILABLE];
        let order = match ordering {
            Ordering::Relaxed => MemorySemantics::empty(),
            Ordering::Acquire => MemorySemantics::ACQUIRE | visible | memories,
            Ordering::Release => MemorySemantics::RELEASE | available | memories,
            Ordering::AcquireRelease => {
                MemorySemantics::ACQUIRE_RELEASE | visible | available | memories
            }
        };
        Operand::IdMemorySemantics(self.out.number(order.bits()))
    }

    pub fn barrier(&mut self, barrier: Barrier) {
        let shared = MemorySemantics::WORKGROUP_MEMORY;
        let (scope, memories) = match barrier {
            Barrier::Subgroup => (Scope::Subgroup, shared),
            Barrier::Workgroup => (Scope::Workgroup, shared),
            Barrier::WorkgroupGlobal => {
                (Scope::Workgroup, shared | MemorySemantics::UNIFORM_MEMORY)
            }
        };
        let (scope, order) = (self.scope(scope), self.order(Ordering::AcquireRelease, memories));
        if barrier == Barrier::Subgroup && self.function.target.subgroup_barriers_are_fences {
            self.out.effect(Op::MemoryBarrier, vec![scope, order]);
        } else {
            self.out.effect(Op::ControlBarrier, vec![scope.clone(), scope, order]);
        }
    }

    fn element_type(&self, array: u32) -> Type {
        self.accumulators.get(&array).copied().unwrap_or(self.function.arrays[array as usize].ty)
    }

    /// The type of an array's variables, and a pointer to each part of an element: a whole matrix,
    /// or 16 bytes of a vector.
    fn element(&mut self, array: u32, index: Value) -> Result<(Word, Vec<Word>)> {
        let (ty, length) = (self.element_type(array), self.function.arrays[array as usize].length);
        let (part_type, parts) = match ty {
            Type::Matrix(..) => (self.matrix_type(ty), 1),
            Type::Vector(..) => (self.out.ty(self.keeping(ty)), ty.bytes().div_ceil(16) as usize),
        };
        let alone = match self.values.number(index) {
            _ if length == 1 => Some(0),
            _ if self.function.target.rolled => None,
            Some(index) => Some(index),
            None => return self.unsupported("array index that is not constant", index),
        };
        let pointer = |part| {
            let variable = self.out.declare(Declaration::Local(array, alone, part), |out| {
                if alone.is_some() {
                    return out.local(part_type);
                }
                let length = out.number(length);
                let whole = out.plain(Op::TypeArray, None, ids(&[part_type, length]));
                out.local(whole)
            });
            if alone.is_some() {
                return variable;
            }
            let index = self.operand(index);
            self.chain(StorageClass::Function, part_type, &[variable, index])
        };
        Ok((part_type, (0..parts).map(pointer).collect()))
    }

    pub fn get(&mut self, result: Value, array: u32, index: Value) -> Result {
        let (ty, pointers) = self.element(array, index)?;
        let load = |pointer| self.out.compute(Op::Load, ty, ids(&[pointer]));
        let parts: Vec<_> = pointers.into_iter().map(load).collect();
        match self.element_type(array) {
            Type::Matrix(..) => self.define_by_matrix(result, parts[0]),
            Type::Vector(..) => self.define(result, self.keeping(self.function.ty(result)), &parts),
        }
        Ok(())
    }

    pub fn set(&mut self, array: u32, index: Value, value: Value) -> Result {
        let (_, pointers) = self.element(array, index)?;
        let parts = match self.element_type(array) {
            ty @ Type::Matrix(..) => vec![self.as_matrix(value, ty)?],
            ty @ Type::Vector(..) => {
                let (bytes, native) = (self.values.of(value), self.keeping(ty));
                bytes.chunks(16).map(|part| self.gather(part, native)).collect()
            }
        };
        for (pointer, part) in pointers.into_iter().zip(parts) {
            self.out.effect(Op::Store, ids(&[pointer, part]));
        }
        Ok(())
    }
}
