//! AMD code objects.

use crate::budget::Budget;
use crate::demangle::demangle;
use crate::elf::{self, Section};
use crate::error::{Within, refuse};
use crate::{Argument, Error, Kernel, Resources, Result};
use object::LittleEndian;
use object::elf::{ELFOSABI_NONE, EM_AMDGPU, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use serde::Serialize;
use std::collections::HashMap;
use tilekiln_code_object::{self as metadata, Metadata};

/// LLVM's AMDGPU user guide, "ELF Code Object".
const ELFOSABI_AMDGPU_HSA: u8 = 64;

#[derive(Debug, Serialize)]
pub struct CodeObject {
    pub code_object_version: u32,
    /// As in `amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub target: Option<String>,
    /// As in `gfx942`.
    pub processor: Option<String>,
    pub sections: Vec<Section>,
    pub kernels: Vec<Kernel>,
}

pub fn is_one(file: &[u8]) -> bool {
    let machine = file.get(18..20).filter(|_| file.starts_with(elf::MAGIC));
    machine == Some(&EM_AMDGPU.to_le_bytes())
}

/// The processor in a target such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
pub fn processor(target: &str) -> Option<String> {
    target[target.find("gfx")?..].split(':').next().map(str::to_owned)
}

pub fn read(file: &[u8], budget: &mut Budget) -> Result<CodeObject> {
    let identity = elf::header(file)?.e_ident;
    let sections = elf::sections(file, budget)?;
    let version = u32::from(identity.abi_version) + 2;
    if !matches!(identity.os_abi, ELFOSABI_AMDGPU_HSA | ELFOSABI_NONE) {
        refuse!("is AMD code for a graphics driver, which has no HSA kernel metadata");
    }
    if version < 3 {
        refuse!("is a code object of version 2, and only versions 3 and later can be read");
    }
    let sizes = function_sizes(file, &sections, budget).within("the symbol table")?;
    let (mut target, mut kernels) = (None, Vec::new());
    for note in metadata::notes(file).map_err(Error::new)? {
        let metadata = Metadata::parse(note).map_err(Error::new)?;
        if let Some(stated) = metadata.target {
            target = Some(budget.name(stated)?);
        }
        for (number, stated) in metadata.kernels.iter().enumerate() {
            let kernel = kernel(stated, &sizes, budget).within(format_args!("kernel {number}"))?;
            budget.push(&mut kernels, kernel)?;
        }
    }
    let processor = target.as_deref().and_then(processor);
    Ok(CodeObject { code_object_version: version, target, processor, sections, kernels })
}

fn kernel(
    stated: &metadata::Kernel,
    sizes: &HashMap<String, u64>,
    budget: &mut Budget,
) -> Result<Kernel> {
    let mut arguments = Vec::new();
    for argument in &stated.arguments {
        let mut name = |name: Option<&str>| name.map(|name| budget.name(name)).transpose();
        let argument = Argument {
            name: name(argument.name)?,
            type_name: name(argument.type_name)?,
            address_space: name(argument.address_space)?,
            kind: budget.name(argument.kind)?,
            offset_bytes: Some(argument.offset_bytes),
            bytes: Some(argument.bytes),
            descriptor: None,
        };
        budget.push(&mut arguments, argument)?;
    }
    let symbol = budget.name(stated.name)?;
    let resources = Resources {
        vgprs: Some(stated.vgprs),
        agprs: stated.agprs,
        sgprs: Some(stated.sgprs),
        vgpr_spills: stated.vgpr_spills,
        sgpr_spills: stated.sgpr_spills,
        shared_bytes: Some(stated.shared_bytes),
        scratch_bytes: Some(stated.scratch_bytes),
        kernarg_bytes: Some(stated.kernarg_bytes),
        workgroup_lanes: Some(stated.workgroup_lanes),
        subgroup_lanes: Some(stated.subgroup_lanes),
        code_bytes: sizes.get(&symbol).copied(),
    };
    let (name, demangled) = match demangle(stated.name) {
        Some([name, whole]) => (budget.name(name)?, Some(budget.name(whole)?)),
        None => (budget.name(stated.name)?, None),
    };
    Ok(Kernel { name, symbol, demangled, resources, arguments })
}

fn function_sizes(
    file: &[u8],
    sections: &[Section],
    budget: &mut Budget,
) -> Result<HashMap<String, u64>> {
    let headers = elf::header(file)?.section_headers(LittleEndian, file)?;
    let of_type = |wanted| headers.iter().find(|header| header.sh_type(LittleEndian) == wanted);
    let mut sizes = HashMap::new();
    let Some(table) = of_type(SHT_DYNSYM).or(of_type(SHT_SYMTAB)) else { return Ok(sizes) };
    let Some(names) = sections.get(table.sh_link(LittleEndian) as usize) else {
        refuse!("the section that holds its names is missing")
    };
    let symbols: &[Sym64<LittleEndian>] = table.data_as_array(LittleEndian, file)?;
    for symbol in symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC) {
        let name = names.data(file).get(symbol.st_name(LittleEndian) as usize..);
        budget.pay(2 * size_of::<(String, u64)>())?;
        sizes.insert(budget.name_at(name.unwrap_or_default())?, symbol.st_size(LittleEndian));
    }
    Ok(sizes)
}
