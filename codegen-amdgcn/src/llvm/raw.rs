//! What inkwell has no safe function for, through LLVM's C interface.

#![allow(unsafe_code)]

use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::debuginfo::{LLVMMetadataReplaceAllUsesWith, LLVMTemporaryMDNode};
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::llvm_sys::{LLVMGEPFlagInBounds, LLVMGEPFlagNUW};
use inkwell::types::AsTypeRef;
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, InstructionValue, IntValue, PointerValue,
};
use inkwell::{AtomicOrdering, AtomicRMWBinOp};
use std::ffi::CStr;
use std::ptr::null_mut;

/// Sets one of LLVM's options, for the whole process.
///
/// # Safety
/// No other thread is setting an option, or running the passes that read this one.
pub unsafe fn set_option(option: &'static CStr) {
    let arguments = [c"tilekiln".as_ptr(), option.as_ptr()];
    // SAFETY: the strings are static and end in NUL, and the caller vouches for the rest.
    unsafe { LLVMParseCommandLineOptions(2, arguments.as_ptr(), c"".as_ptr()) }
}

/// `pointer + offset_bytes`, which neither leaves its allocation nor wraps.
pub fn offset_pointer<'c>(
    context: &'c Context,
    builder: &Builder<'c>,
    pointer: PointerValue<'c>,
    offset_bytes: IntValue<'c>,
) -> PointerValue<'c> {
    let (byte, flags) = (context.i8_type().as_type_ref(), LLVMGEPFlagInBounds | LLVMGEPFlagNUW);
    let (builder, pointer) = (builder.as_mut_ptr(), pointer.as_value_ref());
    let mut index = offset_bytes.as_value_ref();
    // SAFETY: the operands are live, and one index into bytes is valid for any pointer.
    unsafe {
        let name = c"".as_ptr();
        let sum = LLVMBuildGEPWithNoWrapFlags(builder, byte, pointer, &mut index, 1, name, flags);
        PointerValue::new(sum)
    }
}

fn scope_id(context: &Context, scope: &str) -> u32 {
    // SAFETY: the context is live, and the name is passed with its length.
    unsafe { LLVMGetSyncScopeID(context.raw(), scope.as_ptr().cast(), scope.len()) }
}

/// A fence for the lanes of a scope.
pub fn fence<'c>(
    context: &'c Context,
    builder: &Builder<'c>,
    ordering: AtomicOrdering,
    scope: &str,
) -> InstructionValue<'c> {
    let (builder, scope) = (builder.as_mut_ptr(), scope_id(context, scope));
    // SAFETY: the builder is live, and a fence is an instruction.
    unsafe {
        let fence = LLVMBuildFenceSyncScope(builder, ordering.into(), scope, c"".as_ptr());
        InstructionValue::new(fence)
    }
}

/// An update that is atomic for the whole device. Gives the old value.
pub fn atomic<'c>(
    context: &'c Context,
    builder: &Builder<'c>,
    (operation, ordering): (AtomicRMWBinOp, AtomicOrdering),
    pointer: PointerValue<'c>,
    operand: impl BasicValue<'c>,
) -> BasicValueEnum<'c> {
    // SAFETY: the operands are live, and the result has the operand's type, a basic one.
    unsafe {
        BasicValueEnum::new(LLVMBuildAtomicRMWSyncScope(
            builder.as_mut_ptr(),
            operation.into(),
            pointer.as_value_ref(),
            operand.as_value_ref(),
            ordering.into(),
            scope_id(context, "agent"),
        ))
    }
}

/// The same, which writes `new` only where it finds `expected`.
pub fn compare_exchange<'c>(
    context: &'c Context,
    builder: &Builder<'c>,
    ordering: AtomicOrdering,
    pointer: PointerValue<'c>,
    [expected, new]: [BasicValueEnum<'c>; 2],
) -> BasicValueEnum<'c> {
    // A failure writes nothing, so it cannot release.
    let on_failure = match ordering {
        AtomicOrdering::Acquire | AtomicOrdering::AcquireRelease => AtomicOrdering::Acquire,
        _ => AtomicOrdering::Monotonic,
    };
    // SAFETY: the operands are live, and the pair's first member has their type, a basic one.
    unsafe {
        let pair = LLVMBuildAtomicCmpXchgSyncScope(
            builder.as_mut_ptr(),
            pointer.as_value_ref(),
            expected.as_value_ref(),
            new.as_value_ref(),
            ordering.into(),
            on_failure.into(),
            scope_id(context, "agent"),
        );
        BasicValueEnum::new(LLVMBuildExtractValue(builder.as_mut_ptr(), pair, 0, c"".as_ptr()))
    }
}

/// Gives the loop that this branch closes a property, such as `llvm.loop.unroll.disable`.
pub fn set_loop_property(context: &Context, branch: InstructionValue<'_>, property: &str) {
    let property = context.metadata_node(&[context.metadata_string(property).into()]);
    let (kind, context) = (context.get_kind_id("llvm.loop"), context.raw());
    // SAFETY: all operands are live. A loop's node starts with itself, so it is made with a
    // temporary in that place, which the replacement frees.
    unsafe {
        let itself = LLVMTemporaryMDNode(context, null_mut(), 0);
        let mut operands = [itself, LLVMValueAsMetadata(property.as_value_ref())];
        let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
        LLVMMetadataReplaceAllUsesWith(itself, node);
        LLVMSetMetadata(branch.as_value_ref(), kind, LLVMMetadataAsValue(context, node));
    }
}
