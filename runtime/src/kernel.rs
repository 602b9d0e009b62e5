//! A program loaded on a device, and its weights.

use crate::backend::Loaded;
use crate::checkpoint::read_weights;
use crate::description::target_named;
use crate::program::Contents;
use crate::{Api, Arguments, Buffer, Device, Error, Launch, Numerics, Program, Result, Signature};
use crate::{Checkpoint, LoadOptions, layouts};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use tilekiln_ir::abi::Abi;
use tilekiln_ir::{Target, pack};

/// A kernel's weights as a user has them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Weights<'a> {
    /// Each weight's name, and its elements: row-major and little-endian.
    Tensors(&'a [(&'a str, &'a [u8])]),
    /// The one image that the signature describes.
    Image(&'a [u8]),
}

/// Weights on a device, in the layout of the kernel that packed them. A clone shares them.
#[derive(Clone, Debug)]
pub struct PackedWeights {
    pub(crate) kernel: Kernel,
    /// One packed blob; or for the interpreter, each weight row-major.
    pub(crate) buffers: Vec<Buffer>,
}

/// A program loaded on a device. A clone is the same kernel.
#[derive(Clone)]
pub struct Kernel(Arc<Shared>);

struct Shared {
    loaded: Loaded,
    device: Device,
    signature: Arc<Signature>,
    target: Option<&'static Target>,
    numerics: Numerics,
}

impl Kernel {
    pub(crate) fn load(device: &Device, program: &Program, options: &LoadOptions) -> Result<Self> {
        let (description, numerics) = (device.description(), options.numerics);
        if description.api != Api::Cpu && !Numerics::COMPILED.contains(&numerics) {
            return Err(Error::unsupported(format_args!(
                "only the `cpu` device has `{numerics}` numerics; use it, or `exact` or `fast`"
            )));
        }
        let _notice = options.give_notice(program.name());
        let load = |target: Option<&'static Target>| match target {
            Some(assuming) if assuming.assumes_layouts() && device.backend.can_be_probed() => {
                let binary = program.binary_for(description, assuming, numerics)?;
                layouts::check(device, assuming, &binary)?;
                // So that it is not read or compiled again.
                let mut program = program.clone();
                program.binaries = vec![(binary.entry, Contents::Memory(binary.bytes))];
                Kernel::prepare(device, &program, target, numerics)
            }
            _ => Kernel::prepare(device, program, target, numerics),
        };
        if let Some(name) = &options.target {
            description.fits(name)?;
            return load(Some(target_named(name)?));
        }
        if description.api == Api::Cpu {
            return load(None);
        }
        let mut names = device.targets();
        if device.backend.adopter().is_some() && !options.may_wait {
            names.retain(|name| Target::named(name).is_some_and(|it| !it.assumes_layouts()));
        }
        names.sort_by_key(|name| !program.can_give(name, numerics));
        // One that the program lacks is no reason to give, where a plainer one would do as well.
        let is_plain = |name| Target::named(name).is_some_and(|it| it.fallback.is_none());
        let has_plain = names.iter().any(|name| is_plain(name));
        names.retain(|name| program.can_give(name, numerics) || is_plain(name) || !has_plain);
        // A slower target may need less of the device. The first refusal is the one to report.
        let mut refusal = None;
        for name in names {
            match load(Some(target_named(name)?)) {
                Err(error) if error.kind() == crate::ErrorKind::Unsupported => {
                    refusal.get_or_insert(error);
                }
                result => return result,
            }
        }
        Err(refusal.unwrap_or_else(|| match description.fits("spirv-portable") {
            Err(error) if description.api == Api::Vulkan => error,
            _ => Error::unsupported(format_args!(
                "no target fits this device, which runs {}; use `vulkan` or `cpu`",
                description.architecture.as_deref().unwrap_or("another instruction set")
            )),
        }))
    }

    /// Loads for one target, whose layouts are not in doubt.
    pub(crate) fn prepare(
        device: &Device,
        program: &Program,
        target: Option<&'static Target>,
        numerics: Numerics,
    ) -> Result<Self> {
        let loaded = device.backend.load(program, target, numerics)?;
        let (device, signature) = (device.clone(), program.signature.clone());
        Ok(Kernel(Arc::new(Shared { loaded, device, signature, target, numerics })))
    }

    /// Its arguments and grid.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The name of the target that was loaded. `cpu` has none.
    pub fn target(&self) -> Option<&'static str> {
        self.0.target.map(|target| target.name)
    }

    /// The numerics that were asked for.
    pub fn numerics(&self) -> Numerics {
        self.0.numerics
    }

    /// Puts weights on the device in this kernel's layout, for any number of its launches.
    pub fn pack(&self, weights: Weights<'_>) -> Result<PackedWeights> {
        let buffers = self.upload(weights).map_err(|error| error.about(&self.signature().name))?;
        Ok(PackedWeights { kernel: self.clone(), buffers })
    }

    /// As [`Kernel::pack`], from the tensors of a checkpoint whose names start with `prefix`.
    pub fn pack_from(&self, checkpoint: &Checkpoint, prefix: &str) -> Result<PackedWeights> {
        let names = self.signature().weight_names(prefix);
        self.pack_in_order(&read_weights(self.signature(), &names, checkpoint)?)
    }

    /// As [`Kernel::pack`], from row-major weights in the signature's order.
    #[doc(hidden)]
    pub fn pack_in_order(&self, weights: &[Vec<u8>]) -> Result<PackedWeights> {
        let names = self.signature().weights.iter().map(|weight| weight.name.as_str());
        self.pack(Weights::Tensors(&Vec::from_iter(names.zip(weights.iter().map(Vec::as_slice)))))
    }

    /// Checks arguments against the signature, and makes a launch that can run any number of times.
    pub fn bind(&self, arguments: &Arguments) -> Result<Launch> {
        Launch::new(self, arguments).map_err(|error| error.about(&self.signature().name))
    }

    pub(crate) fn loaded(&self) -> &Loaded {
        &self.0.loaded
    }

    /// How its binary is launched. The simulator has an ABI too, but takes no argument block, and
    /// keeps its own workspace.
    pub(crate) fn binary_abi(&self) -> Option<&Abi> {
        self.loaded().abi.as_ref().filter(|_| self.device().description().api != Api::Simulator)
    }

    pub(crate) fn is(&self, other: &Kernel) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn upload(&self, weights: Weights<'_>) -> Result<Vec<Buffer>> {
        let tensors = row_major(self.signature(), weights)?;
        let tensors: Vec<&[u8]> = tensors.iter().map(AsRef::as_ref).collect();
        let Some(abi) = &self.loaded().abi else {
            return tensors.iter().map(|bytes| self.device().upload(bytes)).collect();
        };
        let packed = tilekiln_interpret::pack_weights(self.signature(), abi, &tensors)
            .map_err(Error::invalid)?;
        Ok(vec![self.device().upload(&packed)?])
    }
}

/// The weights in the signature's order, each of the right size.
fn row_major<'a>(signature: &Signature, weights: Weights<'a>) -> Result<Vec<Cow<'a, [u8]>>> {
    let given = match weights {
        Weights::Tensors(given) => given,
        Weights::Image(image) => {
            let tensors = pack::unpack_image(signature, image).map_err(Error::invalid)?;
            return Ok(tensors.into_iter().map(Cow::Owned).collect());
        }
    };
    let names = || signature.weights.iter().map(|weight| weight.name.as_str());
    if let Some((name, _)) = given.iter().find(|(name, _)| !names().any(|known| known == *name)) {
        return Err(Error::unknown("weight", name, names()));
    }
    let tensors = signature.weights.iter().map(|weight| {
        let (name, shape, element) = (&weight.name, &weight.shape, weight.element);
        let size =
            shape.iter().fold(element.bytes().into(), |n: u64, &e| n.saturating_mul(e.into()));
        let mut found = given.iter().filter(|(given, _)| given == name);
        let problem = match (found.next(), found.next()) {
            (Some(&(_, bytes)), None) if bytes.len() as u64 == size => return Ok(bytes.into()),
            (Some((_, bytes)), None) => format!("has {} bytes", bytes.len()),
            (Some(_), Some(_)) => "is given twice".into(),
            (None, _) => "is missing".into(),
        };
        Err(Error::invalid(format_args!(
            "weight `{name}` {problem}; it is {shape:?} elements of {element}, or {size} bytes"
        )))
    });
    tensors.collect()
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.signature().name, self.device().name())
    }
}
