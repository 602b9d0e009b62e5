//! An entry point's arguments and resources.

use super::declarations::{Declarations, Stated, Subject};
use super::{EntryPoint, spelled};
use crate::budget::Budget;
use crate::{Argument, Kernel, Resources, Result};
use spirv::{Decoration, ExecutionModel, StorageClass};

/// From SPIR-V 1.4 an entry point `lists_variables`. Before, it is given all of the module's.
pub fn describe(
    stated: &Stated,
    declared: &Declarations,
    lists_variables: bool,
    budget: &mut Budget,
) -> Result<EntryPoint> {
    let ids: Vec<u32> = match lists_variables {
        true => stated.interface.iter().collect(),
        false => declared.variables.keys().copied().collect(),
    };
    budget.pay(size_of_val(&ids[..]))?;
    let function = &declared.functions[&stated.function];
    let mut arguments = Vec::new();
    for &(of_type, id) in &function.parameters {
        let parameter = argument("parameter", (id, None), of_type, declared, budget)?;
        budget.push(&mut arguments, parameter)?;
    }
    let (mut shared_bytes, mut kernarg_bytes) = (Some(0u32), None);
    for id in ids {
        let Some(&(class, contents)) = declared.variables.get(&id) else { continue };
        let decoration = |decoration| declared.decoration((id, None), decoration);
        if class == StorageClass::Workgroup as u32 {
            // Blocks with an explicit layout all start at the same address.
            let is_block = declared.decoration((contents, None), Decoration::Block).is_some();
            shared_bytes = shared_bytes.zip(declared.bytes(contents)).and_then(|(sum, bytes)| {
                if is_block { Some(sum.max(bytes)) } else { sum.checked_add(bytes) }
            });
        } else if class == StorageClass::PushConstant as u32 {
            kernarg_bytes = declared.bytes(contents);
            let members = declared.types.get(&contents).and_then(|block| block.members);
            for (of_type, number) in members.iter().flat_map(|members| members.iter()).zip(0..) {
                let member = (contents, Some(number));
                let constant = argument("push_constant", member, of_type, declared, budget)?;
                budget.push(&mut arguments, constant)?;
            }
        } else if let Some(binding) = decoration(Decoration::Binding) {
            let descriptor = Argument {
                descriptor: Some([decoration(Decoration::DescriptorSet).unwrap_or(0), binding]),
                address_space: Some(budget.name(spelled(StorageClass::from_u32, class))?),
                ..argument("descriptor", (id, None), contents, declared, budget)?
            };
            budget.push(&mut arguments, descriptor)?;
        }
    }
    let workgroup_size = workgroup_size(stated, declared);
    let resources = Resources {
        shared_bytes,
        kernarg_bytes,
        workgroup_lanes: workgroup_size.and_then(|[x, y, z]| x.checked_mul(y)?.checked_mul(z)),
        code_bytes: Some(function.bytes as u64),
        ..Resources::default()
    };
    Ok(EntryPoint {
        execution_model: budget.name(spelled(ExecutionModel::from_u32, stated.model))?,
        workgroup_size,
        kernel: Kernel::plain(budget.name(&stated.name)?, resources, arguments),
    })
}

fn argument(
    kind: &str,
    subject: Subject,
    of_type: u32,
    declared: &Declarations,
    budget: &mut Budget,
) -> Result<Argument> {
    let known = declared.types.get(&of_type);
    let class = known.and_then(|known| known.pointee);
    let class = class.map(|(class, _)| spelled(StorageClass::from_u32, class));
    let mut copy = |text: Option<&String>| {
        text.filter(|text| !text.is_empty()).map(|text| budget.name(text)).transpose()
    };
    let type_name = known.and_then(|known| known.name.as_ref());
    Ok(Argument {
        name: copy(declared.names.get(&subject))?,
        type_name: copy(type_name.or(declared.names.get(&(of_type, None))))?,
        address_space: copy(class.as_ref())?,
        kind: budget.name(kind)?,
        offset_bytes: declared.decoration(subject, Decoration::Offset),
        bytes: declared.bytes(of_type),
        descriptor: None,
    })
}

fn workgroup_size(stated: &Stated, declared: &Declarations) -> Option<[u32; 3]> {
    let own = declared.sizes.get(&stated.function).copied();
    let (size, by_ids) = declared.built_in_size.map(|ids| (ids, true)).or(own)?;
    let extent = |axis| {
        let word = size.get(axis).ok()?;
        if by_ids { declared.constants.get(&word).copied() } else { Some(word) }
    };
    Some([extent(0)?, extent(1)?, extent(2)?])
}
