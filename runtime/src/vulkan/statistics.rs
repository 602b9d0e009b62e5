//! What a driver's compiler says of a kernel, through `VK_KHR_pipeline_executable_properties`.
//! Nothing is executed.

use super::describe::text;
use super::pipeline::Pipeline;
use super::{Vulkan, failed};
use crate::{Binary, Error, Result};
use ash::khr::pipeline_executable_properties::Device as Extension;
use ash::vk;
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

/// A driver's report on one kernel, under the driver's own names.
#[derive(Debug, Serialize)]
pub struct DriverStatistics {
    /// Counts, such as registers and instructions.
    pub counts: BTreeMap<String, f64>,
    /// The kernel in the driver's own forms, such as assembly.
    pub listings: BTreeMap<String, String>,
}

/// Compiles the binary of the kernel `name` on `vulkan:NUMBER`, just as loading it does.
pub fn driver_statistics(number: usize, name: &str, binary: &Binary) -> Result<DriverStatistics> {
    let Vulkan { context, description } = Vulkan::open(number)?;
    if !description.features.contains("pipelineExecutableInfo") {
        return Err(Error::unsupported(format_args!("{} gives no statistics", description.name)));
    }
    description.fits_binary(&binary.entry)?;
    let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
        | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
    let pipeline = Pipeline::new(&context, name, binary, flags)?;
    let extension = Extension::new(&context.instance.handle, &context.device);
    let first = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle);
    Ok(DriverStatistics {
        counts: counts(&extension, &first)?,
        listings: listings(&extension, &first)?,
    })
}

/// How long `vulkan:NUMBER` takes to make the pipelines of these kernels and of their probes, with
/// whatever the pipeline cache holds.
pub fn driver_compile_time(number: usize, kernels: &[(&str, Binary)]) -> Result<Duration> {
    let Vulkan { context, description } = Vulkan::open(number)?;
    let (start, mut probed) = (Instant::now(), HashSet::new());
    for (name, binary) in kernels {
        description.fits_binary(&binary.entry)?;
        let probes = binary.entry.layouts.iter().filter(|&probe| probed.insert(probe));
        for entry in probes.map(|probe| &*probe.entry).chain([*name]) {
            Pipeline::new(&context, entry, binary, vk::PipelineCreateFlags::DISPATCH_BASE)?;
        }
    }
    Ok(start.elapsed())
}

fn counts(
    extension: &Extension,
    executable: &vk::PipelineExecutableInfoKHR,
) -> Result<BTreeMap<String, f64>> {
    use vk::PipelineExecutableStatisticFormatKHR as Format;
    // SAFETY: the feature is enabled, and the pipeline was made to capture its statistics.
    let statistics = unsafe { extension.get_pipeline_executable_statistics(executable) };
    let statistics = statistics.map_err(failed("vkGetPipelineExecutableStatisticsKHR"))?;
    let count = |statistic: &vk::PipelineExecutableStatisticKHR| {
        // SAFETY: the format says which member the driver wrote.
        let value = unsafe {
            match statistic.format {
                Format::BOOL32 => statistic.value.b32.into(),
                Format::INT64 => statistic.value.i64 as f64,
                Format::UINT64 => statistic.value.u64 as f64,
                Format::FLOAT64 => statistic.value.f64,
                _ => return None,
            }
        };
        Some((text(statistic.name_as_c_str()), value))
    };
    Ok(statistics.iter().filter_map(count).collect())
}

fn listings(
    extension: &Extension,
    executable: &vk::PipelineExecutableInfoKHR,
) -> Result<BTreeMap<String, String>> {
    let failed = failed("vkGetPipelineExecutableInternalRepresentationsKHR");
    // SAFETY: the feature is enabled, and the pipeline was made to capture its representations.
    let forms = unsafe { extension.get_pipeline_executable_internal_representations(executable) };
    // That gave only their sizes.
    let mut forms = forms.map_err(&failed)?;
    let mut contents: Vec<_> = forms.iter().map(|form| vec![0u8; form.data_size]).collect();
    for (form, bytes) in forms.iter_mut().zip(&mut contents) {
        form.p_data = bytes.as_mut_ptr().cast();
    }
    let fill = extension.fp().get_pipeline_executable_internal_representations_khr;
    let mut count = forms.len() as u32;
    // SAFETY: there are `count` forms, and each points to as many bytes as it says.
    let filled = unsafe { fill(extension.device(), executable, &mut count, forms.as_mut_ptr()) };
    filled.result().map_err(&failed)?;
    let texts = forms.iter().zip(&contents).filter(|(form, _)| form.is_text == vk::TRUE);
    let listing = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    Ok(texts.map(|(form, bytes)| (text(form.name_as_c_str()), listing(bytes))).collect())
}
