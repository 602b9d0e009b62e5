//! The kernel's declaration: arguments, attributes and shared memory (LLVM's AMDGPU user guide).

use crate::processor::{Generation, Processor};
use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Linkage, Module};
use inkwell::types::BasicMetadataTypeEnum;
use inkwell::values::{FunctionValue, PointerValue};
use tilekiln_ir::abi::Argument;
use tilekiln_ir::lane::Function;
use tilekiln_ir::signature::BUFFER_ALIGNMENT;

const KERNEL_CALLING_CONVENTION: u32 = 91;
pub const GLOBAL_SPACE: u16 = 1;
const SHARED_SPACE: u16 = 3;

pub fn declare<'c>(
    context: &'c Context,
    module: &Module<'c>,
    function: &Function,
    processor: &Processor,
) -> FunctionValue<'c> {
    let word = |value: u32| context.i32_type().const_int(value.into(), false);
    let version = word(processor.code_object_version());
    module.add_basic_value_flag("amdhsa_code_object_version", FlagBehavior::Error, version);

    let fields = function.abi.block_fields();
    let types: Vec<BasicMetadataTypeEnum<'c>> = fields
        .map(|field| match field.kind.bytes() {
            8 => context.ptr_type(AddressSpace::from(GLOBAL_SPACE)).into(),
            _ => context.i32_type().into(),
        })
        .collect();
    let ty = context.void_type().fn_type(&types, false);
    let kernel = module.add_function(&function.name, ty, None);
    kernel.set_call_conventions(KERNEL_CALLING_CONVENTION);

    let add = |place, name, value| {
        let kind = Attribute::get_named_enum_kind_id(name);
        kernel.add_attribute(place, context.create_enum_attribute(kind, value));
    };
    let written = function.written_buffers();
    let is_address = |(field, _): &(&Argument, bool)| field.kind.bytes() == 8;
    let fields = function.abi.arguments.iter().zip(written).filter(|(field, _)| !field.in_table);
    for (number, (_, is_written)) in (0..).zip(fields).filter(|(_, field)| is_address(field)) {
        // Buffers that are only read may overlap, which `noalias` allows.
        add(AttributeLoc::Param(number), "noalias", 0);
        add(AttributeLoc::Param(number), "align", BUFFER_ALIGNMENT.into());
        if !is_written {
            add(AttributeLoc::Param(number), "readonly", 0);
        }
    }
    add(AttributeLoc::Function, "nounwind", 0);

    let lanes = function.abi.workgroup_lanes;
    let set = |name, value: &str| {
        kernel.add_attribute(AttributeLoc::Function, context.create_string_attribute(name, value));
    };
    set("amdgpu-flat-work-group-size", &format!("{lanes},{lanes}"));
    set("amdgpu-implicitarg-num-bytes", "0");
    set("uniform-work-group-size", "true");
    set("denormal-fp-math", "ieee,ieee");
    if processor.generation < Generation::Gfx12 {
        // In IEEE mode a signalling NaN wins a minimum, so each operand would be quieted first.
        set("amdgpu-ieee", "false");
    }
    let size = context.metadata_node(&[lanes, 1, 1].map(|extent| word(extent).into()));
    kernel.as_global_value().set_metadata(size, context.get_kind_id("reqd_work_group_size"));
    kernel
}

pub fn declare_shared<'c>(
    context: &'c Context,
    module: &Module<'c>,
    bytes: u32,
) -> Option<PointerValue<'c>> {
    (bytes > 0).then(|| {
        let ty = context.i8_type().array_type(bytes);
        // No kernel's name has a dot.
        let shared = module.add_global(ty, Some(SHARED_SPACE.into()), "shared.memory");
        shared.set_linkage(Linkage::Internal);
        shared.set_initializer(&ty.get_poison());
        shared.set_alignment(16);
        shared.as_pointer_value()
    })
}
