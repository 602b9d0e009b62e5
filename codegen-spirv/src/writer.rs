//! A module under construction. Types, constants and variables are declared when first used, and
//! the header says only what those need.

use crate::needs::Need;
use crate::types::{Declaration, Kind};
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Instruction, Operand};
use rspirv::spirv::{
    AddressingModel, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl,
    GlslStd450Op, MemoryModel, Op, StorageClass, Word,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use tilekiln_ir::emitter::Code;
use tilekiln_ir::lane::Function;
use tilekiln_ir::lane::bytes::Computed;

pub struct Writer {
    pub builder: Builder,
    pub declared: FxHashMap<Declaration, Word>,
    /// The function that is being written.
    pub body: Body,
    pub needs: BTreeSet<Need>,
    /// The variables of the module that its present entry point uses.
    pub interface: Vec<Word>,
    /// The views of shared memory.
    pub shared_views: Vec<Word>,
    /// The functions that are entry points.
    entries: Vec<Word>,
    glsl: Word,
}

/// The inside of a function.
pub struct Body {
    /// Results without effects, by their instruction's words.
    pub computed: Computed<Vec<Word>, Word>,
    locals: Vec<Instruction>,
    finished_blocks: Vec<dr::Block>,
    block: dr::Block,
}

impl Body {
    fn new(label: Word) -> Body {
        let (computed, locals, finished_blocks) = Default::default();
        Body { computed, locals, finished_blocks, block: labelled(label) }
    }
}

/// Operands that are all ids.
pub fn ids(ids: &[Word]) -> Vec<Operand> {
    ids.iter().map(|&id| Operand::IdRef(id)).collect()
}

fn labelled(label: Word) -> dr::Block {
    let label = Some(Instruction::new(Op::Label, None, Some(label), vec![]));
    dr::Block { label, instructions: Vec::new() }
}

impl Writer {
    pub fn new() -> Self {
        let mut builder = Builder::new();
        builder.set_version(1, 6);
        let (glsl, body) = (builder.ext_inst_import("GLSL.std.450"), Body::new(builder.id()));
        Writer {
            builder,
            declared: FxHashMap::default(),
            body,
            needs: BTreeSet::from([Need::MemoryModel, Need::DeviceAddresses]),
            interface: Vec::new(),
            shared_views: Vec::new(),
            entries: Vec::new(),
            glsl,
        }
    }

    pub fn id(&mut self) -> Word {
        self.builder.id()
    }

    pub fn need(&mut self, need: Need) {
        self.needs.insert(need);
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration) {
        self.builder.decorate(id, decoration, []);
    }

    /// Appends an instruction without a result.
    pub fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.body.block.instructions.push(Instruction::new(op, None, None, operands));
    }

    /// Appends an instruction whose result's id is already chosen.
    pub fn define(&mut self, id: Word, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        self.body.block.instructions.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    /// Appends an instruction with a result.
    pub fn compute(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.define(id, op, ty, operands)
    }

    /// As `compute`, but an equal instruction that is in sight serves instead.
    pub fn once(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let mut key = vec![op as Word, ty];
        operands.iter().for_each(|operand| operand.assemble_into(&mut key));
        self.body.computed.get(&key).unwrap_or_else(|| {
            let id = self.compute(op, ty, operands);
            self.body.computed.insert(key, id);
            id
        })
    }

    /// An instruction without effects whose result is a scalar.
    pub fn scalar(&mut self, op: Op, kind: Kind, operands: &[Word]) -> Word {
        let ty = self.ty(kind.into());
        self.once(op, ty, ids(operands))
    }

    /// An operation on a 32-bit integer and a constant, for which zero changes nothing.
    pub fn unless_zero(&mut self, op: Op, value: Word, constant: u32) -> Word {
        if constant == 0 {
            return value;
        }
        let constant = self.number(constant);
        self.scalar(op, Kind::U32, &[value, constant])
    }

    /// Appends an instruction of the GLSL.std.450 set.
    pub fn extended(&mut self, function: GlslStd450Op, ty: Word, operands: &[Word]) -> Word {
        self.compute(Op::ExtInst, ty, self.extended_operands(function, operands))
    }

    /// As `extended`, but an equal instruction that is in sight serves instead.
    pub fn extended_once(&mut self, function: GlslStd450Op, ty: Word, operands: &[Word]) -> Word {
        self.once(Op::ExtInst, ty, self.extended_operands(function, operands))
    }

    fn extended_operands(&self, function: GlslStd450Op, operands: &[Word]) -> Vec<Operand> {
        let head = [Operand::IdRef(self.glsl), Operand::LiteralExtInstInteger(function as u32)];
        head.into_iter().chain(ids(operands)).collect()
    }

    /// A new variable of the function.
    pub fn local(&mut self, ty: Word) -> Word {
        let (pointer, id) = (self.pointer(StorageClass::Function, ty), self.id());
        let class = vec![StorageClass::Function.into()];
        self.body.locals.push(Instruction::new(Op::Variable, Some(pointer), Some(id), class));
        id
    }

    /// The present block's label.
    pub fn label(&self) -> Word {
        self.body.block.label_id().unwrap_or_default()
    }

    /// Starts a block. The present one has its terminator.
    pub fn start(&mut self, label: Word) {
        self.body.finished_blocks.push(std::mem::replace(&mut self.body.block, labelled(label)));
    }

    /// Ends the present block with a branch to `target`, and starts the block `next`.
    pub fn branch(&mut self, target: Word, next: Word) {
        self.effect(Op::Branch, ids(&[target]));
        self.start(next);
    }

    /// Starts another function, and gives what there is of the present one.
    pub fn suspend(&mut self) -> Body {
        let label = self.id();
        std::mem::replace(&mut self.body, Body::new(label))
    }

    /// Ends the present function, whose last block has its terminator, and starts an empty one. Each
    /// parameter is an id and its type.
    pub fn end_function(&mut self, result: Word, parameters: &[(Word, Word)]) -> Word {
        let Body { locals, finished_blocks: mut blocks, block, .. } = self.suspend();
        blocks.push(block);
        blocks[0].instructions.splice(..0, locals);
        let ty = self.builder.type_function(result, parameters.iter().map(|it| it.1));
        let (id, operands) = (self.id(), vec![FunctionControl::NONE.into(), Operand::IdRef(ty)]);
        let parameter =
            |&(id, ty)| Instruction::new(Op::FunctionParameter, Some(ty), Some(id), vec![]);
        self.builder.module_mut().functions.push(dr::Function {
            def: Some(Instruction::new(Op::Function, Some(result), Some(id), operands)),
            end: Some(Instruction::new(Op::FunctionEnd, None, None, vec![])),
            parameters: parameters.iter().map(parameter).collect(),
            blocks,
        });
        id
    }

    /// Ends the present function as an entry point, whose workgroups have so many lanes.
    pub fn end_entry(&mut self, name: &str, lanes: u32) {
        self.effect(Op::Return, vec![]);
        let void = self.builder.type_void();
        let (entry, interface) =
            (self.end_function(void, &[]), std::mem::take(&mut self.interface));
        self.builder.entry_point(ExecutionModel::GLCompute, entry, name, interface);
        self.builder.execution_mode(entry, ExecutionMode::LocalSize, [lanes, 1, 1]);
        self.entries.push(entry);
    }

    pub fn finish(mut self, function: &Function) -> Code {
        self.builder.memory_model(AddressingModel::PhysicalStorageBuffer64, MemoryModel::Vulkan);
        for entry in std::mem::take(&mut self.entries) {
            self.control_floats(entry, function);
        }
        if function.abi.subgroup_lanes.is_some() {
            self.need(Need::Subgroups);
        }
        if self.shared_views.len() > 1 {
            for view in std::mem::take(&mut self.shared_views) {
                self.decorate(view, Decoration::Aliased);
            }
        }
        let features = self.declare_needs();
        let words = self.builder.module().assemble();
        Code { bytes: words.into_iter().flat_map(u32::to_le_bytes).collect(), features }
    }

    /// Without these modes a driver may round toward zero, and assume that there is no NaN.
    fn control_floats(&mut self, entry: Word, function: &Function) {
        let uses = |kind: Kind| self.declared.contains_key(&Declaration::Type(kind.into()));
        let (halves, singles) = (uses(Kind::F16), uses(Kind::F32));
        let subnormals = halves && function.target.requests_f16_subnormals;
        for (wanted, mode, bits, need) in [
            (halves, ExecutionMode::SignedZeroInfNanPreserve, 16, Need::SpecialValues16),
            (singles, ExecutionMode::SignedZeroInfNanPreserve, 32, Need::SpecialValues32),
            (halves, ExecutionMode::RoundingModeRTE, 16, Need::NearestEven16),
            (singles, ExecutionMode::RoundingModeRTE, 32, Need::NearestEven32),
            (subnormals, ExecutionMode::DenormPreserve, 16, Need::Subnormals16),
        ] {
            if wanted {
                self.builder.execution_mode(entry, mode, [bits]);
                self.need(need);
            }
        }
    }

    /// Declares the capabilities and extensions, and gives Vulkan's names for them.
    fn declare_needs(&mut self) -> Vec<String> {
        let (mut capabilities, mut features) = (vec![Capability::Shader], BTreeSet::new());
        let mut extensions = Vec::new();
        for need in &self.needs {
            let (capability, extension, names) = need.spelling();
            capabilities.push(capability);
            extensions.extend(extension);
            features.extend(names.iter().map(|name| name.to_string()));
        }
        capabilities.dedup();
        extensions.dedup();
        extensions.into_iter().for_each(|extension| self.builder.extension(extension));
        capabilities.into_iter().for_each(|capability| self.builder.capability(capability));
        features.into_iter().collect()
    }
}
