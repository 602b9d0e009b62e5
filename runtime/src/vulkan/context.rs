//! A logical device, its one queue, and the submission of commands.

use super::cache::PipelineCache;
use super::describe::can_require_subgroup_size;
use super::failed;
use super::features::VulkanFeatures;
use super::instance::Instance;
use crate::backend::lock;
use crate::{Error, Result};
use ash::vk;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard};

pub(super) struct Context {
    pub device: ash::Device,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// Zero if the queue has no timer.
    pub timestamp_bits: u32,
    pub tick_nanoseconds: f64,
    pub can_require_subgroup_size: bool,
    pub pipelines: Option<PipelineCache>,
    /// Whoever holds this has the queue, and knows that none of our submissions is in flight.
    queue: Mutex<Queue>,
    pub instance: Instance,
}

pub(super) struct Queue {
    handle: vk::Queue,
    pool: vk::CommandPool,
}

/// A command buffer that is being recorded.
pub(super) struct Commands<'a> {
    pub device: &'a ash::Device,
    pub buffer: vk::CommandBuffer,
}

impl Context {
    pub fn new(
        instance: Instance,
        physical: vk::PhysicalDevice,
        features: VulkanFeatures,
    ) -> Result<Self> {
        let family = families(&instance, physical).iter().position(can_compute);
        let family = family.ok_or_else(|| Error::unsupported("the device has no compute queue"))?;
        let queue = vk::DeviceQueueCreateInfo::default().queue_family_index(family as u32);
        let queues = [queue.queue_priorities(&[1.0])];
        // SAFETY: the device has the family, and everything that the request enables.
        let device = features.request(|info| unsafe {
            instance.handle.create_device(physical, &info.queue_create_infos(&queues), None)
        });
        let device = device.map_err(failed("vkCreateDevice"))?;
        // SAFETY: the device was made with one queue of this family.
        let queue = unsafe { device.get_device_queue(family as u32, 0) };
        Context::around(instance, physical, device, queue, family as u32)
    }

    /// # Safety
    /// The handles are as `Device::adopt_vulkan` requires, and `instance` is adopted too.
    pub unsafe fn adopt(
        instance: Instance,
        physical: vk::PhysicalDevice,
        device: vk::Device,
        queue: vk::Queue,
        family: u32,
    ) -> Result<Self> {
        if !families(&instance, physical).get(family as usize).is_some_and(can_compute) {
            return Err(Error::invalid(format_args!(
                "it has no queue family {family} that computes"
            )));
        }
        // SAFETY: the caller vouches for the device.
        let device = unsafe { ash::Device::load(instance.handle.fp_v1_0(), device) };
        Context::around(instance, physical, device, queue, family)
    }

    fn around(
        instance: Instance,
        physical: vk::PhysicalDevice,
        device: ash::Device,
        queue: vk::Queue,
        family: u32,
    ) -> Result<Self> {
        let mut v13 = vk::PhysicalDeviceVulkan13Properties::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut properties =
            vk::PhysicalDeviceProperties2::default().push_next(&mut v12).push_next(&mut v13);
        // SAFETY: `physical` is one of this instance's devices, and has Vulkan 1.3.
        let memory = unsafe {
            instance.handle.get_physical_device_properties2(physical, &mut properties);
            instance.handle.get_physical_device_memory_properties(physical)
        };
        let core = properties.properties;
        let context = Context {
            device,
            memory,
            timestamp_bits: families(&instance, physical)[family as usize].timestamp_valid_bits,
            tick_nanoseconds: core.limits.timestamp_period.into(),
            can_require_subgroup_size: can_require_subgroup_size(&v13),
            pipelines: PipelineCache::open(&core, &v12),
            queue: Mutex::new(Queue { handle: queue, pool: vk::CommandPool::null() }),
            instance,
        };
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue of this family, and `drop` destroys the pool.
        let pool = unsafe { context.device.create_command_pool(&pool, None) };
        context.idle().pool = pool.map_err(failed("vkCreateCommandPool"))?;
        Ok(context)
    }

    /// Waits for other threads' work, and keeps new work out.
    pub fn idle(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    /// Runs what `record` records, and waits. It sees all earlier writes, and the host sees its own.
    pub fn submit(&self, record: impl FnOnce(&Commands)) -> Result<()> {
        let buffer = CommandBuffer::record(self, record)?;
        // SAFETY: the caller's borrows keep whatever was recorded alive.
        unsafe { buffer.run() }
    }
}

fn families(instance: &Instance, physical: vk::PhysicalDevice) -> Vec<vk::QueueFamilyProperties> {
    // SAFETY: `physical` is one of this instance's devices.
    unsafe { instance.handle.get_physical_device_queue_family_properties(physical) }
}

fn can_compute(family: &vk::QueueFamilyProperties) -> bool {
    family.queue_flags.contains(vk::QueueFlags::COMPUTE)
}

/// Commands that have been recorded, and can run any number of times.
pub(super) struct CommandBuffer<C: Deref<Target = Context>> {
    context: C,
    handle: vk::CommandBuffer,
}

impl<C: Deref<Target = Context>> CommandBuffer<C> {
    pub fn record(context: C, record: impl FnOnce(&Commands)) -> Result<Self> {
        let handle = {
            let queue = context.idle();
            let one = vk::CommandBufferAllocateInfo::default().command_pool(queue.pool);
            // SAFETY: the lock gives the pool to this thread, and `drop` frees the buffer.
            unsafe { context.device.allocate_command_buffers(&one.command_buffer_count(1)) }
                .map_err(failed("vkAllocateCommandBuffers"))?[0]
        };
        let buffer = CommandBuffer { context, handle };
        buffer.fill(record)?;
        Ok(buffer)
    }

    fn fill(&self, record: impl FnOnce(&Commands)) -> Result<()> {
        let (device, _pool) = (&self.context.device, self.context.idle());
        let commands = Commands { device, buffer: self.handle };
        // SAFETY: the lock gives the pool to this thread, and the buffer is new.
        unsafe { device.begin_command_buffer(self.handle, &Default::default()) }
            .map_err(failed("vkBeginCommandBuffer"))?;
        if self.context.instance.is_adopted() {
            // The caller's earlier submissions need not end in one.
            commands.barrier();
        }
        record(&commands);
        // This also orders the next submission after this one.
        commands.barrier_to(
            vk::PipelineStageFlags::ALL_COMMANDS | vk::PipelineStageFlags::HOST,
            vk::AccessFlags::HOST_READ,
        );
        // SAFETY: the buffer is being recorded.
        unsafe { device.end_command_buffer(self.handle) }.map_err(failed("vkEndCommandBuffer"))
    }

    /// Runs the commands, and waits.
    ///
    /// # Safety
    /// Whatever they use is still alive.
    pub unsafe fn run(&self) -> Result<()> {
        let (device, queue) = (&self.context.device, self.context.idle());
        let buffers = [self.handle];
        let submission = [vk::SubmitInfo::default().command_buffers(&buffers)];
        // SAFETY: the lock gives the queue to this thread, and our earlier submissions have ended.
        unsafe {
            let submitted = device.queue_submit(queue.handle, &submission, vk::Fence::null());
            submitted.map_err(failed("vkQueueSubmit"))?;
            device.queue_wait_idle(queue.handle).map_err(failed("vkQueueWaitIdle"))
        }
    }
}

impl<C: Deref<Target = Context>> Drop for CommandBuffer<C> {
    fn drop(&mut self) {
        let queue = self.context.idle();
        // SAFETY: the lock gives the pool to this thread, and no submission is in flight.
        unsafe { self.context.device.free_command_buffers(queue.pool, &[self.handle]) }
    }
}

impl Commands<'_> {
    /// Makes later commands wait for the earlier ones, and see what they wrote.
    pub fn barrier(&self) {
        self.barrier_to(vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::empty());
    }

    fn barrier_to(&self, stages: vk::PipelineStageFlags, access: vk::AccessFlags) {
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE | access);
        let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        // SAFETY: the buffer is being recorded.
        unsafe {
            self.device.cmd_pipeline_barrier(self.buffer, all, stages, flags, &[barrier], &[], &[])
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every other object of the device holds the context, so it is gone already.
        unsafe {
            self.device.destroy_command_pool(self.idle().pool, None);
            if !self.instance.is_adopted() {
                self.device.destroy_device(None);
            }
        }
    }
}
