//! A compute pipeline, made from a binary that fits the device.

use super::context::{Commands, Context};
use super::failed;
use super::pacing::{self, History};
use crate::dispatch::Dispatch;
use crate::{Binary, Error, Result};
use ash::vk;
use std::ffi::CString;
use std::ops::Range;
use std::sync::{Arc, Mutex};

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub(super) struct Pipeline {
    context: Arc<Context>,
    module: vk::ShaderModule,
    layout: vk::PipelineLayout,
    pub handle: vk::Pipeline,
    pub history: Mutex<History>,
}

impl Pipeline {
    pub fn new(
        context: &Arc<Context>,
        entry: &str,
        binary: &Binary,
        flags: vk::PipelineCreateFlags,
    ) -> Result<Pipeline> {
        let words = ash::util::read_spv(&mut std::io::Cursor::new(&binary.bytes))
            .map_err(|cause| Error::invalid(format_args!("the binary is not SPIR-V: {cause}")))?;
        let (device, abi) = (&context.device, &binary.entry.abi);
        let range = vk::PushConstantRange::default().stage_flags(STAGE).size(abi.argument_bytes);
        let ranges = Vec::from_iter((abi.argument_bytes > 0).then_some(range));
        let (module, layout, handle, history) = Default::default();
        let mut pipeline = Pipeline { context: context.clone(), module, layout, handle, history };
        // SAFETY: the module is the compiler's, for features that the device has, and the range is
        // within its limit. `drop` destroys what is made here.
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(&words);
            pipeline.module =
                device.create_shader_module(&info, None).map_err(failed("vkCreateShaderModule"))?;
            let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
            pipeline.layout = device
                .create_pipeline_layout(&info, None)
                .map_err(failed("vkCreatePipelineLayout"))?;
        }
        let compile = |cache| pipeline.compile(entry, abi.subgroup_lanes, flags, cache);
        // A driver has nothing to report of a pipeline that it did not compile.
        let is_reported = flags.contains(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR);
        pipeline.handle = match context.pipelines.as_ref().filter(|_| !is_reported) {
            Some(cache) => cache.with(context, (&binary.bytes, entry), compile),
            None => compile(vk::PipelineCache::null()),
        }?;
        Ok(pipeline)
    }

    /// Dispatches no workgroups. lavapipe compiles a pipeline when it first meets it in a queue.
    pub fn warm_up(&self, argument_bytes: u32) -> Result<()> {
        // SAFETY: the buffer is being recorded, and no workgroup runs.
        self.context.submit(|&Commands { device, buffer }| unsafe {
            device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, self.handle);
            if argument_bytes > 0 {
                let zeros = vec![0; argument_bytes as usize];
                device.cmd_push_constants(buffer, self.layout, STAGE, 0, &zeros);
            }
            device.cmd_dispatch(buffer, 0, 0, 0);
        })
    }

    fn compile(
        &self,
        entry: &str,
        subgroup_lanes: Option<u32>,
        flags: vk::PipelineCreateFlags,
        cache: vk::PipelineCache,
    ) -> Result<vk::Pipeline> {
        let name = CString::new(entry).map_err(Error::invalid)?;
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        let stage = vk::PipelineShaderStageCreateInfo::default();
        let mut stage = stage.stage(STAGE).module(self.module).name(&name);
        // Left alone, a Radeon runs 64 lanes where the code counts on 32.
        if let Some(lanes) = subgroup_lanes {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            if self.context.can_require_subgroup_size {
                size.required_subgroup_size = lanes;
                stage = stage.push_next(&mut size);
            }
        }
        let info = [vk::ComputePipelineCreateInfo::default()
            .flags(flags)
            .stage(stage)
            .layout(self.layout)];
        // SAFETY: the device has this subgroup size, and the workgroup is a multiple of it.
        let made = unsafe { self.context.device.create_compute_pipelines(cache, &info, None) };
        made.map(|pipelines| pipelines[0])
            .map_err(|(_, code)| failed("vkCreateComputePipelines")(code))
    }

    pub fn workgroups(dispatch: &Dispatch) -> u64 {
        dispatch.grid.into_iter().fold(1, |product, count| product.saturating_mul(count.into()))
    }

    pub fn record(&self, commands: &Commands, dispatches: &[Dispatch]) {
        self.record_range(commands, dispatches, 0..u64::MAX);
    }

    /// Records only these workgroups, which are numbered through all the dispatches. The pipeline
    /// must have been made with `DISPATCH_BASE`.
    pub fn record_range(
        &self,
        commands: &Commands,
        dispatches: &[Dispatch],
        mut range: Range<u64>,
    ) {
        let Commands { device, buffer } = *commands;
        // SAFETY: the buffer is being recorded. Each block has this pipeline's ABI, with addresses
        // of live buffers that are large enough, and each grid is within the device's limits.
        unsafe {
            device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, self.handle);
            for dispatch @ Dispatch { grid, arguments, waits } in dispatches {
                let count = Pipeline::workgroups(dispatch);
                let own = range.start..range.end.min(count);
                range = range.start.saturating_sub(count)..range.end.saturating_sub(count);
                if own.is_empty() {
                    continue;
                }
                if *waits {
                    commands.barrier();
                }
                if !arguments.is_empty() {
                    device.cmd_push_constants(buffer, self.layout, STAGE, 0, arguments);
                }
                for [[x, y, z], [width, height, depth]] in pacing::boxes(*grid, own) {
                    device.cmd_dispatch_base(buffer, x, y, z, width, height, depth);
                }
            }
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let device = &self.context.device;
        // SAFETY: work that uses the pipeline holds it, and null handles are ignored.
        unsafe {
            device.destroy_pipeline(self.handle, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_shader_module(self.module, None);
        }
    }
}
