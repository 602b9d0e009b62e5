//! The Rust of `docs/hosts.md`, which the other tests run.

#![expect(clippy::undocumented_unsafe_blocks, reason = "the page states the contracts")]

use ash::vk::{self, Handle};
use tilekiln::nr::{Frame, Network, Pixels, Session, Settings};
use tilekiln_runtime::{Device, Stream, VulkanDevice, VulkanGpu};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub unsafe fn share(
    entry: &ash::Entry,
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    queue_family: u32,
) -> Result<(ash::Device, Device)> {
    let find = entry.static_fn().get_instance_proc_addr as _;
    let gpu = VulkanGpu::new(find, instance.handle().as_raw(), physical.as_raw());
    let wanted = unsafe { gpu.features() }?;
    let extensions: Vec<_> = wanted.extensions.iter().map(|name| name.as_ptr()).collect();
    let queue = vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family);
    let queues = [queue.queue_priorities(&[1.0])];
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
    let own = wanted.with_chain(|chain| {
        let info = vk::DeviceCreateInfo { p_next: chain, ..info };
        unsafe {
            instance.create_device(physical, &info.enabled_extension_names(&extensions), None)
        }
    })?;
    let queue = unsafe { own.get_device_queue(queue_family, 0) }.as_raw();
    let handles = VulkanDevice::new(gpu, own.handle().as_raw(), queue, queue_family);
    Ok((own, unsafe { Device::adopt_vulkan(&handles, &wanted, ()) }?))
}

pub unsafe fn open(
    device: &Device,
    network: &mut Network,
    settings: &Settings,
    [input, output]: [(vk::DeviceAddress, usize); 2],
) -> Result<Session> {
    let mut pixels = Pixels::default();
    pixels.input = Some(unsafe { device.adopt_buffer(input.0, input.1, ()) }?);
    pixels.output = Some(unsafe { device.adopt_buffer(output.0, output.1, ()) }?);
    Ok(network.session_on(settings, pixels)?)
}

/// Once the submission's fence has signalled, call `release` on the result.
pub unsafe fn record(
    device: &Device,
    session: &mut Session,
    frame: &Frame,
    commands: vk::CommandBuffer,
) -> Result<Stream> {
    let mut stream = unsafe { device.adopt_stream(commands.as_raw()) }?;
    session.enqueue(frame, &mut stream)?;
    Ok(stream)
}
