//! Compiled pipelines on disk, each in a `VkPipelineCache` of its own.
//!
//! Drivers have crashed on cache data that was damaged, or came from another of their versions. So an
//! entry has a checksum, and its key names the device and the very driver.

use super::context::Context;
use ash::vk;
use etcetera::BaseStrategy;
use std::path::PathBuf;
use tilekiln_system::cache::{Cache, Key};

/// Names the folder, in place of the user's own. If it is empty, nothing is kept.
const FOLDER_VARIABLE: &str = "TILEKILN_PIPELINE_CACHE";

pub(super) struct PipelineCache {
    entries: Cache,
    /// What tells this device and driver from any other.
    driver: String,
}

fn folder() -> Option<PathBuf> {
    match std::env::var_os(FOLDER_VARIABLE) {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("tilekiln/pipelines")),
    }
}

impl PipelineCache {
    pub fn open(
        core: &vk::PhysicalDeviceProperties,
        v12: &vk::PhysicalDeviceVulkan12Properties,
    ) -> Option<PipelineCache> {
        // Some drivers keep one UUID through their versions, and in their 32-bit builds.
        let numbers = [core.vendor_id, core.device_id, core.driver_version, usize::BITS];
        let driver = (numbers, core.pipeline_cache_uuid, v12.driver_id, v12.driver_info_as_c_str());
        Some(PipelineCache { entries: Cache::new(folder()?), driver: format!("{driver:?}") })
    }

    /// Calls `compile` with what is kept of a module's entry point, and keeps what that adds.
    pub fn with<T>(
        &self,
        context: &Context,
        (module, entry): (&[u8], &str),
        compile: impl FnOnce(vk::PipelineCache) -> T,
    ) -> T {
        let key = Key::of(&[self.driver.as_bytes(), module, entry.as_bytes()]);
        let (device, before) = (&context.device, self.entries.get(&key).unwrap_or_default());
        let info = vk::PipelineCacheCreateInfo::default().initial_data(&before);
        // SAFETY: the data is empty, or is what this driver gave.
        let Ok(cache) = (unsafe { device.create_pipeline_cache(&info, None) }) else {
            return compile(vk::PipelineCache::null());
        };
        let made = compile(cache);
        // SAFETY: the cache is this call's own, and no pipeline needs it once it is made.
        let after = unsafe {
            let after = device.get_pipeline_cache_data(cache);
            device.destroy_pipeline_cache(cache, None);
            after
        };
        // A driver may give the same contents in another order.
        if let Some(after) = after.ok().filter(|after| after.len() != before.len()) {
            self.entries.put(&key, &after);
            self.entries.prune();
        }
        made
    }
}
