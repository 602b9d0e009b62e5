//! The loader and the instance.

use super::failed;
use crate::{Error, Result};
use ash::vk;
use std::sync::OnceLock;

/// The path of a loader to use in place of the system's.
const LOADER_VARIABLE: &str = "TILEKILN_VULKAN_LOADER";

pub(super) struct Instance {
    pub entry: &'static ash::Entry,
    pub handle: ash::Instance,
    /// At least one.
    pub devices: Vec<vk::PhysicalDevice>,
}

/// The loader stays loaded, since drivers leave threads and exit handlers behind.
fn loader() -> Result<&'static ash::Entry> {
    static LOADER: OnceLock<Result<ash::Entry>> = OnceLock::new();
    let load = || {
        let path = std::env::var_os(LOADER_VARIABLE).filter(|path| !path.is_empty());
        // SAFETY: the library is the system's Vulkan loader, or one that the user vouches for.
        let entry =
            unsafe { path.map_or_else(|| ash::Entry::load(), |p| ash::Entry::load_from(p)) };
        entry.map_err(|cause| {
            Error::unavailable(format_args!(
                "cannot load Vulkan ({cause}); install a Vulkan driver and loader, \
                 or set {LOADER_VARIABLE} to the loader's path"
            ))
        })
    };
    LOADER.get_or_init(load).as_ref().map_err(Error::clone)
}

impl Instance {
    pub fn new() -> Result<Instance> {
        let entry = loader()?;
        let none = |cause: Error| {
            Error::unavailable(format_args!(
                "no Vulkan device ({cause}); install your GPU's driver"
            ))
        };
        let application = vk::ApplicationInfo::default()
            .engine_name(c"tilekiln")
            .api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `info` and what it points to outlive the call.
        let handle = unsafe { entry.create_instance(&info, None) };
        let handle = handle.map_err(failed("vkCreateInstance")).map_err(none)?;
        let mut instance = Instance { entry, handle, devices: Vec::new() };
        // SAFETY: the instance is alive.
        let devices = unsafe { instance.handle.enumerate_physical_devices() };
        instance.devices = devices.map_err(failed("vkEnumeratePhysicalDevices")).map_err(none)?;
        if instance.devices.is_empty() {
            return Err(none(Error::failed("the drivers list none")));
        }
        Ok(instance)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a device owns its instance, and is destroyed first.
        unsafe { self.handle.destroy_instance(None) }
    }
}
