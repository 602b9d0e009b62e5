//! Frames of one size, from pixels to pixels.
//!
//! The launches are recorded once. All that changes between frames is in buffers, so a frame is a
//! few small writes and one submission.

use crate::frame::{Block, Builder, Mean, Ports};
use crate::trace::{self, Observer};
use crate::weights::BLOCKS;
use crate::{Frame, Geometry, Network, Result, Settings};
use std::time::Duration;
use tilekiln_runtime::{Buffer, Graph, Launch, Stream};

/// The launch graph and the history for frames of one size.
#[derive(Debug)]
pub struct Session {
    /// `k_import`, `k_reproject` if there is history, the blocks, and `k_export`.
    graph: Graph,
    geometry: Geometry,
    ports: Ports,
    blocks: Vec<Block>,
    mean: Mean,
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

    /// As [`Network::session`]. `progress` gets how many blocks are ready, and of how many.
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
        let Builder { graph, geometry, ports, blocks, .. } =
            Builder::new(self, settings, given, |done| progress(done, BLOCKS))?;
        let (graph, written) = (graph.build()?, Some(Default::default()));
        let mean = Mean::new(self, &geometry, &ports)?;
        Ok(Session { graph, geometry, ports, blocks, mean, has_previous: false, written })
    }
}

impl Session {
    /// The picture, row by row with no gaps. Write it before each frame.
    pub fn input(&self) -> &Buffer {
        &self.ports.input
    }

    /// The last frame's result, laid out as the input and with its alpha.
    pub fn output(&self) -> &Buffer {
        &self.ports.output
    }

    /// Pairs of f32, row by row: how far right and down each pixel was in the frame before. They
    /// cover the picture whatever their size, and start as zeros.
    pub fn motion(&self) -> &Buffer {
        &self.ports.motion
    }

    /// The network's own last result, before it is encoded as the output: RGBA in f16, row by row.
    pub fn result(&self) -> &Buffer {
        &self.ports.result
    }

    /// The sizes of the frame, the field and the levels.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Makes the next frame a first one, as after a cut.
    pub fn reset(&mut self) {
        self.has_previous = false;
    }

    /// Runs one frame, and waits for it. After a failure the history is reset. On CUDA and HIP,
    /// each frame after the first is one driver graph.
    pub fn run(&mut self, frame: &Frame) -> Result<()> {
        self.run_with_progress(frame, |_, _| ())
    }

    /// As [`Session::run`]. On the CPU, `progress` gets how many launches are done, and of how many.
    pub fn run_with_progress(
        &mut self,
        frame: &Frame,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<()> {
        self.write_frame(frame)?;
        let count = self.launches().len();
        self.graph.run_with_progress(|done| progress(done, count))?;
        self.has_previous = true;
        Ok(())
    }

    /// As [`Session::run`], and gives each launch's time. On CUDA and HIP that takes an event after
    /// each, and no driver graph, so the frame is slower.
    pub fn run_timed(&mut self, frame: &Frame) -> Result<Vec<Timing>> {
        self.write_frame(frame)?;
        let reports = self.graph.run_timed()?;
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
        stream.write(&Vec::from_iter(self.ports.per_frame().into_iter().zip(contents)))?;
        self.graph.enqueue(stream)?;
        self.has_previous = true;
        Ok(())
    }

    /// As [`Session::run`], but block by block, with each block's arrays in `observer`'s hands.
    pub fn run_observed<O: Observer>(
        &mut self,
        frame: &Frame,
        observer: &mut O,
    ) -> Result<(), O::Error> {
        self.write_frame(frame)?;
        trace::run(self.graph.launches(), &self.blocks, observer)?;
        self.has_previous = true;
        Ok(())
    }

    /// The launches of a frame.
    pub fn launches(&self) -> &[Launch] {
        self.graph.launches()
    }

    /// Its graph, to [export](Graph::export), with the small inputs as `frame` sets them.
    pub fn into_graph(mut self, frame: &Frame) -> Result<Graph> {
        self.write_frame(frame)?;
        Ok(self.graph)
    }

    /// The mean Rec. 709 luma of the last frame's input as the network saw it, from 0 to 1. A host
    /// can steer [`Frame::exposure`] by it.
    pub fn mean_luma(&mut self) -> Result<f32> {
        self.mean.run()
    }

    /// What [`Ports::per_frame`] hold for `frame`. It resets the history, until that frame has succeeded.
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
                self.ports.per_frame()[number].write(0, &bytes)?;
            }
            if let Some(written) = &mut self.written {
                written[number] = bytes;
            }
        }
        Ok(())
    }
}
