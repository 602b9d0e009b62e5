//! A device as plain data, and the pure functions that say what fits it.
//!
//! Drivers do not refuse a module whose matrix types they lack: they crash, or compute something
//! else. So nothing reaches a driver without passing the checks here.

use crate::{BinaryEntry, Error, MatrixConfiguration, Result, architecture};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tilekiln_ir::Target;
use tilekiln_ir::target::Family;

/// How a device is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// The tile interpreter.
    Cpu,
    /// The lane simulator.
    Simulator,
    /// The emulator of finished binaries.
    Emulator,
    /// A Vulkan driver.
    Vulkan,
    /// NVIDIA's CUDA driver.
    Cuda,
    /// AMD's HIP runtime.
    Hip,
}

/// What a device is, and what it can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// How it is reached.
    pub api: Api,
    /// Its product name.
    pub name: String,
    /// Its driver's name and version.
    pub driver: String,
    /// Its maker's PCI or Khronos number, or 0.
    pub vendor_id: u32,
    /// Whether its work is done by the CPU.
    pub software: bool,
    /// Whether it is a card with memory of its own.
    pub discrete: bool,
    /// Its instruction set, where that decides the target: `sm_86`, `gfx1100`, or the target that
    /// is simulated or emulated.
    pub architecture: Option<String>,
    /// Its cooperative-matrix products, in the types that kernels have.
    pub matrices: Vec<MatrixConfiguration>,
    /// The subgroup sizes that a kernel can ask for.
    pub subgroup_lanes: Vec<u32>,
    /// The most shared memory in a workgroup.
    pub shared_bytes: u32,
    /// The most lanes in a workgroup.
    pub workgroup_lanes: u32,
    /// The most subgroups in a workgroup whose subgroup size is fixed.
    pub workgroup_subgroups: u32,
    /// The most workgroups along each axis of one dispatch. Larger grids are cut.
    pub grid: [u32; 3],
    /// The largest argument block.
    pub argument_bytes: u32,
    /// The largest buffer.
    pub allocation_bytes: u64,
    /// Its Vulkan versions, extensions, features and properties that kernels use, in Vulkan's
    /// spelling.
    pub features: BTreeSet<String>,
}

/// Each maker's SPIR-V targets, fastest first. Another maker's may fit too, but has the wrong
/// driver rules.
const VULKAN_PREFERENCES: &[(u32, &[&str])] = &[
    (0x1002, &["spirv-rdna4-known", "spirv-rdna4", "spirv-rdna3-known", "spirv-rdna3"]),
    (
        0x10de,
        &["spirv-nvidia-fp8-matrix2", "spirv-nvidia-fp8", "spirv-nvidia-matrix2", "spirv-nvidia"],
    ),
    (0x8086, &["spirv-xe2-known", "spirv-xe2", "spirv-xe-hpg-known", "spirv-xe-hpg"]),
    // The last two are there to execute what GPUs get.
    (0x10005, &["spirv-lavapipe", "spirv-lavapipe-known", "spirv-lavapipe-matrix2"]),
];

impl Description {
    /// A device with no features and no limits, to be filled in.
    pub fn new(api: Api, name: impl Into<String>) -> Self {
        Description {
            api,
            name: name.into(),
            driver: String::new(),
            vendor_id: 0,
            software: matches!(api, Api::Cpu | Api::Simulator | Api::Emulator),
            discrete: false,
            architecture: None,
            matrices: Vec::new(),
            subgroup_lanes: Vec::new(),
            shared_bytes: u32::MAX,
            workgroup_lanes: u32::MAX,
            workgroup_subgroups: u32::MAX,
            grid: [u32::MAX; 3],
            argument_bytes: u32::MAX,
            allocation_bytes: u64::MAX,
            features: BTreeSet::new(),
        }
    }

    pub(crate) fn cpu() -> Self {
        Description::new(Api::Cpu, "the tile interpreter")
    }

    /// A device that has just what `target` assumes.
    pub(crate) fn of_target(api: Api, name: String, target: &Target) -> Self {
        Description {
            architecture: Some(target.name.into()),
            matrices: target.matrix_steps.iter().map(MatrixConfiguration::of_step).collect(),
            subgroup_lanes: vec![target.subgroup_lanes],
            shared_bytes: target.shared_bytes,
            ..Description::new(api, name)
        }
    }

    /// As [`Description::of_target`], with the least limits that a driver of its family has.
    pub(crate) fn of_binaries(name: String, target: &Target) -> Self {
        let (grid_x, argument_bytes) = match target.family {
            // Binaries in stored manifests may take more than the 128 bytes that ours do.
            Family::Spirv => (65_535, 256),
            Family::Amdgcn => (u32::MAX / 1024, 4096),
            Family::Ptx => (i32::MAX as u32, 4096),
        };
        Description {
            grid: [grid_x, 65_535, 65_535],
            argument_bytes,
            workgroup_lanes: 1024,
            ..Description::of_target(Api::Emulator, name, target)
        }
    }

    /// Whether code for this target can run here; the error says why not.
    pub fn fits(&self, target: &str) -> Result<()> {
        self.misfit(target_named(target)?).map_or(Ok(()), |why| {
            Err(Error::unsupported(format_args!("{target} does not fit this device: {why}")))
        })
    }

    /// Why code for this target cannot run here, if it cannot.
    pub(crate) fn misfit(&self, target: &Target) -> Option<String> {
        let fit = match self.api {
            Api::Cpu => Err("it interprets the tile IR, and takes no target".into()),
            Api::Vulkan => self.fits_vulkan(target),
            Api::Simulator | Api::Emulator | Api::Cuda | Api::Hip => self.fits_architecture(target),
        };
        fit.err()
    }

    /// The targets that fit it and are meant for it, fastest first.
    pub fn targets(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = if self.api == Api::Vulkan {
            self.vulkan_targets()
        } else if let Api::Cuda | Api::Hip = self.api {
            self.architecture.iter().flat_map(|own| architecture::targets(own)).collect()
        } else {
            let own = self.architecture.as_deref().and_then(Target::named);
            own.iter().flat_map(|own| [own.name].into_iter().chain(own.fallback)).collect()
        };
        names.retain(|name| self.fits(name).is_ok());
        names
    }

    /// The SPIR-V targets that are meant for its maker, fastest first, whether they fit or not.
    pub(crate) fn vulkan_targets(&self) -> Vec<&'static str> {
        let own = VULKAN_PREFERENCES.iter().filter(|(vendor, _)| *vendor == self.vendor_id);
        own.flat_map(|(_, names)| *names).copied().chain(["spirv-portable"]).collect()
    }

    /// Whether this binary can run here; the error says why not.
    pub fn fits_binary(&self, binary: &BinaryEntry) -> Result<()> {
        self.fits(&binary.target)?;
        self.fits_resources(binary).map_err(|why| {
            Error::unsupported(format_args!("its {} binary does not fit: {why}", binary.target))
        })
    }

    fn fits_architecture(&self, target: &Target) -> Result<(), String> {
        let is_gpu = matches!(self.api, Api::Cuda | Api::Hip);
        let falls_back =
            |own| Target::named(own).is_some_and(|it| it.fallback == Some(target.name));
        match self.architecture.as_deref() {
            Some(own) if own == target.name => Ok(()),
            Some(own) if is_gpu && architecture::targets(own).contains(&target.name) => Ok(()),
            Some(own) if self.api == Api::Emulator && falls_back(own) => Ok(()),
            own => Err(format!("it runs {}", own.unwrap_or("another instruction set"))),
        }
    }

    fn fits_vulkan(&self, target: &Target) -> Result<(), String> {
        if target.family != Family::Spirv {
            return Err("Vulkan runs only the spirv-* targets".into());
        }
        // An older device is not asked for anything else.
        self.has(["VK_VERSION_1_3"])?;
        for step in target.required_steps() {
            self.has_step(&MatrixConfiguration::of_step(step))?;
            self.has_subgroups_of(target.subgroup_lanes)?;
        }
        self.has(target.vulkan_features())?;
        within("bytes of shared memory", target.guaranteed_shared_bytes, self.shared_bytes)?;
        let lanes = target.subgroup_lanes * target.most_subgroups;
        within("lanes in a workgroup", lanes, self.workgroup_lanes)
    }

    fn fits_resources(&self, binary: &BinaryEntry) -> Result<(), String> {
        let abi = &binary.abi;
        if self.api == Api::Vulkan {
            self.has(binary.features.iter().map(String::as_str))?;
            binary.matrices.iter().try_for_each(|step| self.has_step(step))?;
        }
        if let Some(lanes) = abi.subgroup_lanes {
            self.has_subgroups_of(lanes)?;
            let subgroups = abi.workgroup_lanes.div_ceil(lanes.max(1));
            within("subgroups in a workgroup", subgroups, self.workgroup_subgroups)?;
        }
        within("bytes of shared memory", abi.shared_bytes, self.shared_bytes)?;
        within("lanes in a workgroup", abi.workgroup_lanes, self.workgroup_lanes)?;
        within("bytes of arguments", abi.argument_bytes, self.argument_bytes)
    }

    fn has<'a>(&self, features: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
        let missing: Vec<_> =
            features.into_iter().filter(|&f| !self.features.contains(f)).collect();
        if missing.is_empty() { Ok(()) } else { Err(format!("it lacks {}", missing.join(", "))) }
    }

    fn has_step(&self, step: &MatrixConfiguration) -> Result<(), String> {
        if self.matrices.contains(step) {
            Ok(())
        } else {
            Err(format!("it has no {step} matrix step"))
        }
    }

    fn has_subgroups_of(&self, lanes: u32) -> Result<(), String> {
        if self.subgroup_lanes.contains(&lanes) {
            return Ok(());
        }
        Err(format!("it has subgroups of {:?} lanes, not {lanes}", self.subgroup_lanes))
    }
}

fn within(what: &str, needed: u32, most: u32) -> Result<(), String> {
    if needed <= most { Ok(()) } else { Err(format!("it allows {most} {what}, not {needed}")) }
}

pub(crate) fn target_named(name: &str) -> Result<&'static Target> {
    Target::named(name)
        .ok_or_else(|| Error::unknown("target", name, Target::all().iter().map(|t| t.name)))
}
