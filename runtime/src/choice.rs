//! Finds devices, and turns a name into one.

use crate::description::target_named;
use crate::host::Host;
use crate::native::{self, CUDA, HIP, Native};
use crate::vulkan::{self, Vulkan};
use crate::{Auto, Description, Device, Error, Result};
#[cfg(feature = "emulation")]
use crate::{emulated::Emulated, simulated::Simulated};

/// A device that is present, or a driver that could not be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The name for [`Device::open`].
    pub name: String,
    /// The device, or why there is none.
    pub description: Result<Description>,
}

pub(crate) fn list() -> Vec<Listing> {
    let cpu = Listing { name: "cpu".into(), description: Ok(Description::cpu()) };
    let vulkan = numbered("vulkan", vulkan::describe_all());
    let cuda = numbered("cuda", native::describe_all(&CUDA));
    [vec![cpu], vulkan, cuda, numbered("hip", native::describe_all(&HIP))].concat()
}

/// One device that cannot be described hides no other.
fn numbered(driver: &str, found: Result<Vec<Result<Description>>>) -> Vec<Listing> {
    let device =
        |(number, description)| Listing { name: format!("{driver}:{number}"), description };
    match found {
        Ok(descriptions) => descriptions.into_iter().enumerate().map(device).collect(),
        Err(error) => vec![Listing { name: driver.into(), description: Err(error) }],
    }
}

pub(crate) fn open(name: &str) -> Result<Device> {
    let (kind, detail) = name.split_once(':').map_or((name, None), |(a, b)| (a, Some(b)));
    let number = || {
        detail.map_or(Ok(0), str::parse::<usize>).map_err(|_| {
            Error::invalid(format_args!("`{name}` needs a device's number, as in `{kind}:0`"))
        })
    };
    match (kind, detail) {
        ("auto", None) => Ok(Auto::new().open()?.0),
        ("cpu", None) => Ok(Device::new(name, Host::new())),
        #[cfg(feature = "emulation")]
        ("sim", Some(target)) => Ok(Device::new(name, Simulated::new(target_named(target)?))),
        #[cfg(feature = "emulation")]
        ("emu", Some(target)) => Emulated::open(target),
        #[cfg(not(feature = "emulation"))]
        ("sim" | "emu", Some(_)) => Err(Error::unavailable(format_args!(
            "this program was built without `{name}`; turn on the feature `emulation` of \
             tilekiln-runtime, or use `cpu`"
        ))),
        ("vulkan", _) => {
            let number = number()?;
            Ok(Device::new(format!("vulkan:{number}"), Vulkan::open(number)?))
        }
        ("cuda" | "hip", _) => {
            let (loader, number) = (if kind == "cuda" { &CUDA } else { &HIP }, number()?);
            Ok(Device::new(format!("{kind}:{number}"), Native::open(loader, number)?))
        }
        _ if target_named(name).is_ok() => Err(Error::invalid(format_args!(
            "`{name}` is a target, and not a device; `emu:{name}` emulates it, and `auto` finds a GPU"
        ))),
        _ => {
            let names = ["auto", "cpu", "vulkan[:N]", "cuda[:N]", "hip[:N]"];
            Err(Error::unknown(
                "device",
                name,
                names.into_iter().chain(["sim:TARGET", "emu:TARGET"]),
            ))
        }
    }
}
