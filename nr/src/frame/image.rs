//! The launches around the network: from pixels, back to pixels, the history and the mean luma.

use super::{Builder, Ports, view};
use crate::kernels::{k_export, k_import, k_mean, k_reproject};
use crate::network::launcher;
use crate::{Geometry, Network, PixelFormat, Result, Size};
use tilekiln_runtime::typed::Tensor;
use tilekiln_runtime::{Buffer, Launch};

impl Builder<'_> {
    pub(super) fn import(&mut self) -> Result<()> {
        let (settings, ports, field) = (&self.settings, &self.ports, self.geometry.field);
        self.graph.push(launcher!(self.network, k_import).bind(k_import::Arguments {
            mode: settings.tone_maps.into(),
            format: settings.input as i32,
            width: settings.size.width as i32,
            source: &words(&ports.input, settings.size, settings.input)?,
            exposure: &view(&ports.exposure, [1])?,
            picture: &mut view(&ports.picture, [field.height, field.width, 3])?,
        })?)
    }

    pub(super) fn reproject(&mut self, motion: Size) -> Result<()> {
        let (ports, Size { width, height }) = (&self.ports, self.settings.size);
        let launch = launcher!(self.network, k_reproject).bind(k_reproject::Arguments {
            previous: &view(&ports.result, [height, width, 4])?,
            has_previous: &view(&ports.has_previous, [1])?,
            motion: &view(&ports.motion, [motion.height, motion.width, 2])?,
            motion_scale: &view(&ports.motion_scale, [2])?,
            history: &mut self.optional(ports.history.as_ref(), [height, width, 4])?,
        })?;
        self.graph.push(launch)
    }

    pub(super) fn export(&mut self) -> Result<()> {
        let (settings, ports, size) = (&self.settings, &self.ports, self.settings.size);
        self.graph.push(launcher!(self.network, k_export).bind(k_export::Arguments {
            mode: i32::from(settings.tone_maps) + 2 * i32::from(settings.subtracts),
            format: settings.output as i32,
            in_format: settings.input as i32,
            result: &view(&ports.result, [size.height, size.width, 4])?,
            source: &words(&ports.input, size, settings.input)?,
            exposure: &view(&ports.exposure, [1])?,
            picture: &view(&ports.picture, [size.height, self.geometry.field.width, 3])?,
            destination: &mut words(&ports.output, size, settings.output)?,
        })?)
    }
}

/// A picture as rows of 32-bit words.
fn words(buffer: &Buffer, size: Size, format: PixelFormat) -> Result<Tensor<u32>> {
    view(buffer, [size.height, size.width * format.bytes() / 4])
}

/// `k_mean` over the picture's rows, and then over their means. It is no part of the graph.
#[derive(Debug)]
pub(crate) struct Mean {
    launches: [Launch; 2],
    /// One grey pixel.
    mean: Tensor<f32>,
}

impl Mean {
    /// The graph of `ports` has been built.
    pub fn new(network: &mut Network, geometry: &Geometry, ports: &Ports) -> Result<Mean> {
        let (kernel, Size { width, height }) = (launcher!(network, k_mean), geometry.frame);
        let mut rows = Tensor::zeros(&network.device, &[height as usize, 3])?;
        let mut mean = Tensor::zeros(&network.device, &[1, 3])?;
        let picture = &view(&ports.picture, [height, geometry.field.width, 3])?;
        let of_rows = k_mean::Arguments { width: width as i32, picture, means: &mut rows };
        let of_rows = kernel.bind(of_rows)?;
        let picture = &rows.reshaped(&[1, height as usize, 3])?;
        let of_all = k_mean::Arguments { width: height as i32, picture, means: &mut mean };
        Ok(Mean { launches: [of_rows, kernel.bind(of_all)?], mean })
    }

    pub fn run(&self) -> Result<f32> {
        self.launches[0].kernel().device().run_untimed(&self.launches)?;
        Ok(self.mean.download()?[0])
    }
}
