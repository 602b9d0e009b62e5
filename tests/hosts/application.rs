//! A program that has its own Vulkan device, with one mapped buffer to cut its tensors from.

use super::spy;
use ash::vk::{self, Handle};
use tilekiln_runtime::{VulkanDevice, VulkanFeatures, VulkanGpu};

const ARENA_BYTES: usize = 1 << 16;

pub struct Instance {
    pub entry: ash::Entry,
    pub handle: ash::Instance,
    pub physical: vk::PhysicalDevice,
}

pub struct Application<'a> {
    instance: &'a Instance,
    device: ash::Device,
    queue: vk::Queue,
    pool: vk::CommandPool,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    mapped: *mut u8,
    pub address: u64,
}

impl Instance {
    pub fn new() -> Instance {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let entry = spy::entry();
        // SAFETY: `drop` destroys the instance.
        unsafe {
            let handle = entry.create_instance(&info, None).unwrap();
            Instance { physical: handle.enumerate_physical_devices().unwrap()[0], entry, handle }
        }
    }

    pub fn gpu(&self) -> VulkanGpu {
        let find = self.entry.static_fn().get_instance_proc_addr as _;
        VulkanGpu::new(find, self.handle.handle().as_raw(), self.physical.as_raw())
    }

    pub fn device(&self, enabled: &VulkanFeatures) -> ash::Device {
        let names: Vec<_> = enabled.extensions.iter().map(|name| name.as_ptr()).collect();
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        enabled.with_chain(|p_next| {
            let info = vk::DeviceCreateInfo { p_next, ..info.enabled_extension_names(&names) };
            // SAFETY: lavapipe's one queue family computes.
            unsafe { self.handle.create_device(self.physical, &info, None) }.unwrap()
        })
    }
}

impl<'a> Application<'a> {
    pub fn new(instance: &'a Instance, device: ash::Device) -> Self {
        let usage = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let info = vk::BufferCreateInfo::default().size(ARENA_BYTES as u64).usage(usage);
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let allocation = vk::MemoryAllocateInfo::default().allocation_size(ARENA_BYTES as u64);
        // SAFETY: lavapipe's one memory type is coherent with the host. `drop` destroys all this.
        unsafe {
            let buffer = device.create_buffer(&info, None).unwrap();
            let memory = device.allocate_memory(&allocation.push_next(&mut flags), None).unwrap();
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            let mapped = device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default());
            let mapped = mapped.unwrap().cast::<u8>();
            mapped.write_bytes(0, ARENA_BYTES);
            let info = vk::BufferDeviceAddressInfo::default().buffer(buffer);
            let (address, queue) =
                (device.get_buffer_device_address(&info), device.get_device_queue(0, 0));
            let pool = device.create_command_pool(&Default::default(), None).unwrap();
            Application { instance, device, queue, pool, buffer, memory, mapped, address }
        }
    }

    pub fn handles(&self) -> VulkanDevice {
        let (device, queue) = (self.device.handle().as_raw(), self.queue.as_raw());
        VulkanDevice::new(self.instance.gpu(), device, queue, 0)
    }

    pub fn arena(&mut self) -> &mut [u8] {
        // SAFETY: it is mapped, and every submission is waited for.
        unsafe { std::slice::from_raw_parts_mut(self.mapped, ARENA_BYTES) }
    }

    pub fn begin(&self) -> vk::CommandBuffer {
        let one = vk::CommandBufferAllocateInfo::default().command_pool(self.pool);
        // SAFETY: only this thread uses the pool.
        unsafe {
            let commands = self.device.allocate_command_buffers(&one.command_buffer_count(1));
            let commands = commands.unwrap()[0];
            self.device.begin_command_buffer(commands, &Default::default()).unwrap();
            commands
        }
    }

    /// Ends the commands, runs them, and waits.
    pub fn submit(&self, commands: vk::CommandBuffer) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let barrier = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE);
        let barrier = [barrier.dst_access_mask(Access::HOST_READ)];
        let (device, list, all) = (&self.device, [commands], Stage::ALL_COMMANDS);
        let submission = [vk::SubmitInfo::default().command_buffers(&list)];
        // SAFETY: the commands came from `begin`.
        unsafe {
            let flags = vk::DependencyFlags::empty();
            device.cmd_pipeline_barrier(commands, all, Stage::HOST, flags, &barrier, &[], &[]);
            device.end_command_buffer(commands).unwrap();
            device.queue_submit(self.queue, &submission, vk::Fence::null()).unwrap();
            device.queue_wait_idle(self.queue).unwrap();
        }
    }
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        // SAFETY: the device is idle. The validation layer reports any object that is left.
        unsafe {
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
            self.device.destroy_device(None);
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: an application borrows its instance, so none is left.
        unsafe { self.handle.destroy_instance(None) }
    }
}
