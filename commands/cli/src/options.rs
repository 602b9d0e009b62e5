//! Options that several commands share.

use crate::terminal::Progress;
use crate::usage;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Args};
use std::collections::BTreeMap;
use std::path::PathBuf;
use tilekiln_ir::{Numerics, Target};
use tilekiln_runtime::{Device, LoadOptions};

/// Scalar values by name.
pub type Scalars = BTreeMap<String, f64>;

#[derive(Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Placement {
    /// auto, cpu, vulkan[:N], cuda[:N], hip[:N], sim:TARGET or emu:TARGET[:MODE]
    #[arg(long, default_value = "auto")]
    device: String,
    /// The target to run [default: the fastest that fits the device]
    #[arg(long)]
    target: Option<String>,
}

impl Placement {
    /// Opens the device, and refuses a target that does not fit it.
    pub fn open(&self) -> Result<Device> {
        let target = self.target.as_deref();
        if self.device == "auto" {
            return crate::auto::open(target);
        }
        if self.device == "cpu" {
            usage::refuse(&["target", "tuning"], "on `cpu`, which interprets the tile IR")?;
        }
        target.map(target_named).transpose()?;
        let device = Device::open(&self.device)?;
        let fit = target.map_or(Ok(()), |target| device.description().fits(target));
        fit.map_err(|error| anyhow::anyhow!("{}: {error}", device.name()))?;
        Ok(device)
    }

    /// As `open`, but `auto` means `cpu` for numerics that no other device has.
    pub fn open_for(&self, numerics: Numerics) -> Result<Device> {
        let is_free = self.device == "auto" && self.target.is_none();
        if is_free && numerics == Numerics::Vendor {
            return Placement { device: "cpu".into(), target: None }.open();
        }
        self.open()
    }

    /// The target that was asked for.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    pub fn load_options(&self, numerics: Numerics) -> LoadOptions {
        let compiling = |kernel: &str| Progress::show(format_args!("compiling {kernel}"));
        let options = LoadOptions::new().numerics(numerics).with_progress(compiling);
        self.target.iter().fold(options, LoadOptions::target)
    }
}

#[derive(Args)]
pub struct Mode {
    /// How closely the code keeps to the kernel's stated rounding
    #[arg(long, default_value = "fast", value_parser = numerics_parser())]
    pub numerics: Numerics,
}

#[derive(Args)]
pub struct Modes {
    /// Only this mode [default: both]
    #[arg(long, value_parser = numerics_parser())]
    numerics: Option<Numerics>,
}

impl Modes {
    /// The mode in which the interpreter computes what was asked for.
    pub fn of_interpreter(&self) -> Numerics {
        self.numerics.filter(|&mode| mode == Numerics::Vendor).unwrap_or(Numerics::Exact)
    }

    pub fn all(&self) -> Vec<Numerics> {
        self.numerics.map_or_else(|| Numerics::COMPILED.to_vec(), |numerics| vec![numerics])
    }
}

fn numerics_parser() -> impl TypedValueParser<Value = Numerics> {
    let modes = || Numerics::ALL.iter().copied();
    PossibleValuesParser::new(modes().map(Numerics::name))
        .map(move |name| modes().find(|mode| mode.name() == name).unwrap_or_default())
}

#[derive(Args)]
pub struct Settings {
    /// Set a scalar argument, or a plan's parameter; several may be joined by commas
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = setting)]
    set: Vec<(String, f64)>,
}

#[derive(Args)]
pub struct Inputs {
    #[command(flatten)]
    settings: Settings,
    /// The seed of synthetic inputs
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Inputs {
    pub fn scalars(&self, defaults: Option<&Scalars>) -> Scalars {
        self.settings.scalars(defaults)
    }
}

/// Data from files, in place of synthetic data. The command has [`Inputs`] too.
#[derive(Args)]
pub struct Files {
    /// A folder of in_NAME.npy, a .safetensors file or a picture [default: seeded synthetic inputs]
    #[arg(long = "in", value_name = "PATH")]
    pub input: Option<PathBuf>,
    /// Take the weights from this folder or checkpoint [default: as the inputs]
    #[arg(long, value_name = "PATH")]
    pub weights: Option<PathBuf>,
}

impl Settings {
    /// `defaults`, with what the user has set.
    pub fn scalars(&self, defaults: Option<&Scalars>) -> Scalars {
        defaults.into_iter().flat_map(Scalars::clone).chain(self.set.iter().cloned()).collect()
    }
}

/// Why a command's `--set` is refused, if it gives a name twice.
pub fn set_twice(command: &ArgMatches) -> Option<String> {
    let mut seen = Scalars::new();
    command.try_get_many::<(String, f64)>("set").ok()??.find_map(|(name, value)| {
        let first = seen.insert(name.clone(), *value)?;
        Some(format!("--set gives `{name}` twice, as {first} and as {value}; keep one"))
    })
}

fn setting(text: &str) -> Result<(String, f64), String> {
    let parsed = text.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
    let (name, value) = parsed.ok_or("write a name and a number, as in `m=128`")?;
    Ok((name.into(), value))
}

pub fn target_named(name: &str) -> Result<&'static Target> {
    Target::named(name).ok_or_else(|| {
        let names: Vec<_> = Target::all().iter().map(|target| target.name).collect();
        anyhow::anyhow!("there is no target `{name}`; there are: {}", names.join(", "))
    })
}

/// The targets of a `--target T[,T…]|all`, each once.
pub fn targets_named(names: &[String]) -> Result<Vec<&'static Target>> {
    for name in names.iter().filter(|name| *name != "all") {
        target_named(name)?;
    }
    let wanted = |target: &&Target| names.iter().any(|name| name == "all" || name == target.name);
    Ok(Target::all().iter().filter(wanted).collect())
}
