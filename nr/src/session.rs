//! Frames of one size, from pixels to pixels.
//!
//! The launches are recorded once. All that changes between frames is in buffers, so a frame is a
//! few small writes and one submission.

mod export;

use super::geometry::{Geometry, Size};
use super::network::{Bound, Network};
use super::plan::Plan;
use super::{Frame, PixelFormat, Result, Settings, invalid};
use std::time::Duration;
use tilekiln_runtime::{Buffer, Launch, Recording, Stream};

/// The buffers, the recorded launches and the history for frames of one size.
#[derive(Debug)]
pub struct Session {
    plan: Plan,
    bound: Bound,
    /// `k_import`, `k_reproject` if there is history, the plan's launches, and `k_export`.
    recording: Recording,
    own: Buffers,
    /// `k_mean` over the picture's rows, and then over their means.
    mean: [Launch; 2],
    has_previous: bool,
    /// What [`Session::write_frame`] last wrote to each of its buffers. It is unknown for good once
    /// a caller's commands write them too, since those may run at any time.
    written: Option<[Vec<u8>; 5]>,
}

/// A caller's own buffers for a session, such as [adopted](tilekiln_runtime::Device::adopt_buffer)
/// ones. The session allocates any that is left out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pixels {
    /// See [`Session::input`].
    pub input: Option<Buffer>,
    /// See [`Session::output`]. It may not overlap the input.
    pub output: Option<Buffer>,
    /// See [`Session::motion`].
    pub motion: Option<Buffer>,
}

/// The buffers of the image kernels.
#[derive(Debug)]
struct Buffers {
    input: Buffer,
    output: Buffer,
    motion: Buffer,
    exposure: Buffer,
    motion_scale: Buffer,
    has_previous: Buffer,
    /// Grey pixels of three f32.
    row_means: Buffer,
    mean: Buffer,
}

/// What one launch of a frame took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The kernel's name.
    pub kernel: String,
    /// Its time by the device's own timer, or by the host's clock where there is none.
    pub time: Duration,
}

impl Network {
    /// Prepares for frames of one size. The first session loads the kernels and packs the weights.
    pub fn session(&mut self, settings: &Settings) -> Result<Session> {
        self.session_with_progress(settings, |_, _| ())
    }

    /// As [`Network::session`]. `progress` gets how many launches are ready, and of how many.
    pub fn session_with_progress(
        &mut self,
        settings: &Settings,
        progress: impl FnMut(usize, usize),
    ) -> Result<Session> {
        self.open(settings, Pixels::default(), progress)
    }

    /// As [`Network::session`], with pixels in the caller's buffers.
    pub fn session_on(&mut self, settings: &Settings, pixels: Pixels) -> Result<Session> {
        self.open(settings, pixels, |_, _| ())
    }

    fn open(
        &mut self,
        settings: &Settings,
        given: Pixels,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Session> {
        let plan = settings.plan(self.numerics)?;
        let pixels = |format: PixelFormat| settings.size.area() * u64::from(format.bytes());
        let or_new = |name: &str, given: Option<Buffer>, needed: u64| match given {
            None => self.zeroed(needed),
            Some(buffer) if buffer.size_bytes() as u64 >= needed => Ok(buffer),
            Some(buffer) => Err(invalid(format_args!(
                "the {name} takes {needed} bytes, but its buffer has {}",
                buffer.size_bytes()
            ))),
        };
        let own = Buffers {
            input: or_new("input", given.input, pixels(settings.input))?,
            output: or_new("output", given.output, pixels(settings.output))?,
            motion: or_new("motion", given.motion, 8 * settings.motion.map_or(0, Size::area))?,
            exposure: self.zeroed(4)?,
            motion_scale: self.zeroed(8)?,
            has_previous: self.zeroed(4)?,
            row_means: self.zeroed(12 * u64::from(settings.size.height))?,
            mean: self.zeroed(12)?,
        };
        let bound = self.bind_with_progress(&plan, |done| progress(done, plan.launches.len()))?;
        let mut ends = Ends { network: self, settings, plan: &plan, bound: &bound, own: &own };
        let mut launches = vec![ends.import()?];
        launches.extend(settings.motion.map(|motion| ends.reproject(motion)).transpose()?);
        launches.extend(bound.launches.iter().cloned());
        launches.push(ends.export()?);
        let mean = ends.mean()?;
        let (recording, written) = (self.device.record(launches)?, Some(Default::default()));
        Ok(Session { plan, bound, recording, own, mean, has_previous: false, written })
    }
}

impl Session {
    /// The picture, row by row with no gaps. Write it before each frame.
    pub fn input(&self) -> &Buffer {
        &self.own.input
    }

    /// The last frame's result, laid out as the input and with its alpha.
    pub fn output(&self) -> &Buffer {
        &self.own.output
    }

    /// Pairs of f32, row by row: how far right and down each pixel was in the frame before. They
    /// cover the picture whatever their size, and start as zeros.
    pub fn motion(&self) -> &Buffer {
        &self.own.motion
    }

    /// The sizes of the frame, the field and the levels.
    pub fn geometry(&self) -> Geometry {
        self.plan.geometry
    }

    /// Makes the next frame a first one, as after a cut.
    pub fn reset(&mut self) {
        self.has_previous = false;
    }

    /// Runs one frame, and waits for it. After a failure the history is reset.
    pub fn run(&mut self, frame: &Frame) -> Result<Vec<Timing>> {
        self.run_with_progress(frame, |_, _| ())
    }

    /// As [`Session::run`]. On the CPU, `progress` gets how many launches are done, and of how many.
    pub fn run_with_progress(
        &mut self,
        frame: &Frame,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Vec<Timing>> {
        self.write_frame(frame)?;
        let count = self.launches().len();
        let reports = self.recording.run_with_progress(|done| progress(done, count))?;
        self.has_previous = true;
        let names = self.launches().iter().map(|launch| launch.kernel().signature().name.clone());
        Ok(names
            .zip(reports)
            .map(|(kernel, report)| Timing { kernel, time: report.time })
            .collect())
    }

    /// Adds one frame to a caller's command buffer or stream, with no copy and no wait. `frame`'s
    /// values travel in the commands, so several frames may be in flight. They share the session's
    /// buffers, and so must run one after another, in the order of these calls.
    pub fn enqueue(&mut self, frame: &Frame, stream: &mut Stream) -> Result<()> {
        let contents = self.frame_contents(frame)?;
        self.written = None;
        let contents = contents.iter().map(Vec::as_slice);
        stream.write(&Vec::from_iter(self.frame_buffers().into_iter().zip(contents)))?;
        stream.launch(self.launches())?;
        self.has_previous = true;
        Ok(())
    }

    /// Runs one frame, in which `blocks` runs the plan's own launches as it likes.
    #[doc(hidden)]
    pub fn run_around<T, E: From<super::Error>>(
        &mut self,
        frame: &Frame,
        blocks: impl FnOnce(&Plan, &Bound) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write_frame(frame)?;
        let launches = self.launches();
        let (device, last) = (launches[0].kernel().device(), launches.len() - 1);
        device.run(&launches[..last - self.bound.launches.len()])?;
        let outcome = blocks(&self.plan, &self.bound)?;
        device.run(&launches[last..])?;
        self.has_previous = true;
        Ok(outcome)
    }

    /// The launches of a frame.
    #[doc(hidden)]
    pub fn launches(&self) -> &[Launch] {
        self.recording.launches()
    }

    /// The mean Rec. 709 luma of the last frame's input as the network saw it, from 0 to 1. A host
    /// can steer [`Frame::exposure`] by it.
    pub fn mean_luma(&mut self) -> Result<f32> {
        let mut bytes = [0; 4];
        self.mean[0].kernel().device().run(&self.mean)?;
        self.own.mean.read(0, &mut bytes)?;
        Ok(f32::from_le_bytes(bytes))
    }

    /// The buffers of what changes from frame to frame.
    fn frame_buffers(&self) -> [&Buffer; 5] {
        let (own, ports, buffers) = (&self.own, self.plan.ports, &self.bound.buffers);
        let (controls, seed) = (&buffers[ports.controls], &buffers[ports.seed]);
        [controls, seed, &own.exposure, &own.motion_scale, &own.has_previous]
    }

    /// What they hold for `frame`. It resets the history, until that frame has succeeded.
    fn frame_contents(&mut self, frame: &Frame) -> Result<[Vec<u8>; 5]> {
        let has_previous = std::mem::take(&mut self.has_previous);
        frame.check()?;
        Ok([
            frame.controls.to_bytes(),
            frame.seed.to_le_bytes().to_vec(),
            frame.exposure.to_le_bytes().to_vec(),
            frame.motion_scale.map(f32::to_le_bytes).concat(),
            u32::from(has_previous).to_le_bytes().to_vec(),
        ])
    }

    fn write_frame(&mut self, frame: &Frame) -> Result<()> {
        // On a discrete GPU each write is a submission of its own.
        for (number, bytes) in self.frame_contents(frame)?.into_iter().enumerate() {
            if self.written.as_ref().is_none_or(|written| written[number] != bytes) {
                self.frame_buffers()[number].write(0, &bytes)?;
            }
            if let Some(written) = &mut self.written {
                written[number] = bytes;
            }
        }
        Ok(())
    }
}

/// Binds the image kernels.
struct Ends<'a> {
    network: &'a mut Network,
    settings: &'a Settings,
    plan: &'a Plan,
    bound: &'a Bound,
    own: &'a Buffers,
}

impl Ends<'_> {
    fn launch(
        &mut self,
        kernel: &'static str,
        scalars: &[(&str, u32)],
        tensors: &[(&str, &Buffer)],
    ) -> Result<Launch> {
        let Size { width, height } = self.settings.size;
        let scalars = [scalars, &[("height", height), ("width", width)]].concat();
        self.network.launch(kernel, &scalars, tensors)
    }

    fn pitch_words(&self, format: PixelFormat) -> u32 {
        self.settings.size.width * format.bytes() / 4
    }

    fn import(&mut self) -> Result<Launch> {
        let Ends { settings, plan, bound, own, .. } = *self;
        let scalars = [
            ("mode", settings.tone_maps.into()),
            ("format", settings.input as u32),
            ("pitch", self.pitch_words(settings.input)),
            ("rows", plan.geometry.field.height),
            ("columns", plan.geometry.field.width),
        ];
        let picture = &bound.buffers[plan.ports.picture];
        let tensors = [("source", &own.input), ("exposure", &own.exposure), ("picture", picture)];
        self.launch("k_import", &scalars, &tensors)
    }

    fn reproject(&mut self, motion: Size) -> Result<Launch> {
        let Ends { plan, bound, own, .. } = *self;
        let scalars = [("motion_height", motion.height), ("motion_width", motion.width)];
        let tensors = [
            ("previous", &bound.buffers[plan.ports.result]),
            ("has_previous", &own.has_previous),
            ("motion", &own.motion),
            ("motion_scale", &own.motion_scale),
            ("history", &bound.buffers[plan.ports.history]),
        ];
        self.launch("k_reproject", &scalars, &tensors)
    }

    fn export(&mut self) -> Result<Launch> {
        let Ends { settings, plan, bound, own, .. } = *self;
        let scalars = [
            ("mode", u32::from(settings.tone_maps) + 2 * u32::from(settings.subtracts)),
            ("format", settings.output as u32),
            ("pitch", self.pitch_words(settings.output)),
            ("in_format", settings.input as u32),
            ("in_pitch", self.pitch_words(settings.input)),
            ("columns", plan.geometry.field.width),
        ];
        let tensors = [
            ("result", &bound.buffers[plan.ports.result]),
            ("source", &own.input),
            ("exposure", &own.exposure),
            ("picture", &bound.buffers[plan.ports.picture]),
            ("destination", &own.output),
        ];
        self.launch("k_export", &scalars, &tensors)
    }

    fn mean(&mut self) -> Result<[Launch; 2]> {
        let Ends { settings, plan, bound, own, .. } = *self;
        let rows = [("picture", &bound.buffers[plan.ports.picture]), ("means", &own.row_means)];
        let rows = self.launch("k_mean", &[("columns", plan.geometry.field.width)], &rows)?;
        let count = settings.size.height;
        let scalars = [("height", 1), ("width", count), ("columns", count)];
        let tensors = [("picture", &own.row_means), ("means", &own.mean)];
        Ok([rows, self.network.launch("k_mean", &scalars, &tensors)?])
    }
}
