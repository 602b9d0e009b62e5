//! A compiled kernel, in the terms that code objects, SPIR-V modules and manifests share.

use serde::Serialize;

/// One compiled kernel.
#[derive(Clone, Debug, Serialize)]
pub struct Kernel {
    /// Its name without the parameters, as in `k_swin_var<32, true>`.
    pub name: String,
    /// Its name as the file has it.
    pub symbol: String,
    /// The whole of a C++ name.
    pub demangled: Option<String>,
    /// What it takes from the hardware.
    #[serde(flatten)]
    pub resources: Resources,
    /// What a launch gives it.
    pub arguments: Vec<Argument>,
}

/// What a kernel takes from the hardware. A figure is absent where the file does not state it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Resources {
    /// Vector registers of each lane.
    pub vgprs: Option<u32>,
    /// Accumulator registers of each lane.
    pub agprs: Option<u32>,
    /// Scalar registers of each wave.
    pub sgprs: Option<u32>,
    /// Vector registers that were spilled.
    pub vgpr_spills: Option<u32>,
    /// Scalar registers that were spilled.
    pub sgpr_spills: Option<u32>,
    /// The workgroup's LDS or shared memory, without what a launch adds.
    pub shared_bytes: Option<u32>,
    /// Each lane's scratch memory.
    pub scratch_bytes: Option<u32>,
    /// The size of the argument block, or of the push constants.
    pub kernarg_bytes: Option<u32>,
    /// The lanes of a workgroup; for a code object, the most that it may have.
    pub workgroup_lanes: Option<u32>,
    /// The lanes of a wave or subgroup.
    pub subgroup_lanes: Option<u32>,
    /// The size of its function, without those that it calls.
    pub code_bytes: Option<u64>,
}

/// One argument of a kernel.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Argument {
    /// Its name in the source.
    pub name: Option<String>,
    /// How it is passed, as in `by_value`.
    pub kind: String,
    /// Where it starts in the argument block.
    pub offset_bytes: Option<u32>,
    /// Its size.
    pub bytes: Option<u32>,
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// For a pointer, the memory that it points into.
    pub address_space: Option<String>,
    /// A SPIR-V descriptor's set and binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub descriptor: Option<[u32; 2]>,
}

impl Kernel {
    /// A kernel whose name is not mangled.
    pub fn plain(name: String, resources: Resources, arguments: Vec<Argument>) -> Kernel {
        Kernel { symbol: name.clone(), name, demangled: None, resources, arguments }
    }

    /// Its name as a kernel of ours would have it: `k_swin_var_32_true`. Namespaces are left out.
    pub fn our_spelling(&self) -> String {
        let (path, instance) = self.name.split_once('<').unwrap_or((&self.name, ""));
        let own = path.rsplit("::").next().unwrap_or(path);
        // A number that is not an `int` comes with its type, as in `(unsigned int)32`.
        let values = instance.split(',').map(|value| value.rsplit(')').next().unwrap_or(value));
        let words =
            values.flat_map(|value| value.split(|c: char| !c.is_alphanumeric() && c != '-'));
        words.filter(|word| !word.is_empty()).fold(own.to_owned(), |name, word| name + "_" + word)
    }
}
