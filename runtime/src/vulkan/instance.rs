//! The loader and the instance.

use super::failed;
use crate::backend::Owner;
use crate::{Error, Result};
use ash::vk;
use std::sync::OnceLock;

/// The path of a loader to use in place of the system's.
const LOADER_VARIABLE: &str = "TILEKILN_VULKAN_LOADER";

pub(super) struct Instance {
    pub entry: ash::Entry,
    pub handle: ash::Instance,
    /// At least one, unless it is adopted.
    pub devices: Vec<vk::PhysicalDevice>,
    /// There is one if the instance and its logical device are a caller's.
    owner: Option<Owner>,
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
        let entry = loader()?.clone();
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
        let mut instance = Instance { entry, handle, devices: Vec::new(), owner: None };
        // SAFETY: the instance is alive.
        let devices = unsafe { instance.handle.enumerate_physical_devices() };
        instance.devices = devices.map_err(failed("vkEnumeratePhysicalDevices")).map_err(none)?;
        if instance.devices.is_empty() {
            return Err(none(Error::failed("the drivers list none")));
        }
        Ok(instance)
    }

    /// # Safety
    /// `handle` is an instance that was made with `find`, and lives as long as `owner`.
    pub unsafe fn adopt(
        find: vk::PFN_vkGetInstanceProcAddr,
        handle: vk::Instance,
        owner: Owner,
    ) -> Instance {
        // SAFETY: the caller vouches for both.
        unsafe {
            let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: find });
            let handle = ash::Instance::load(entry.static_fn(), handle);
            Instance { entry, handle, devices: Vec::new(), owner: Some(owner) }
        }
    }

    pub fn is_adopted(&self) -> bool {
        self.owner.is_some()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if !self.is_adopted() {
            // SAFETY: a device owns its instance, and is destroyed first.
            unsafe { self.handle.destroy_instance(None) }
        }
    }
}
