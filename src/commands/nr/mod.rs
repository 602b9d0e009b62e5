//! `tilekiln nr`. Every input is checked before any work, and no output appears before the end.

pub mod bench;
mod dump;
pub mod export;
mod inputs;
mod names;
mod numbers;
pub mod options;
mod unused;

use crate::pictures::{Kind, Samples};
use crate::spool::Spool;
use anyhow::{Result, ensure};
use dump::Folders;
use names::Names;
pub use options::Options;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tilekiln::nr::{Frame, Network, Session, Settings, Size};
use tilekiln_cli::commands::Origin;
use tilekiln_cli::data::npy;
use tilekiln_cli::terminal::{self, Progress};
use tilekiln_ir::Element;

pub fn execute(options: &Options) -> Result<()> {
    let frames = names::frames(&options.pictures, options.history.frames, &options.output)?;
    options.refuse_unused(&frames)?;
    options.frame(0).check()?;
    let checking = Progress::show("reading the inputs");
    let settings = options.settings(&frames)?;
    let mut spool = spool(options, &frames)?;
    let weights = options.model.open()?;
    drop(checking);
    let (placement, numerics) = (&options.placement, options.mode.numerics);
    let device = placement.open_for(numerics)?;
    let mut network = Network::new(&device, weights, placement.load_options(numerics));
    let mut session = open_session(&mut network, &settings)?;
    // The session holds the packed weights, so those of the file can go.
    drop(network);

    let start = Instant::now();
    for index in 0..frames.len() {
        run_frame(options, &settings, (&frames, index), &mut session, &mut spool)?;
    }
    let time = terminal::time(start.elapsed().as_secs_f64());
    spool.finish()?;
    let (origin, geometry, count) = (origin(&session), session.geometry(), frames.len());
    terminal::print(format_args!(
        "{origin}\n{count} frame{} of {} (field {}) in {time}: wrote {}\n",
        if count == 1 { "" } else { "s" },
        geometry.frame,
        geometry.field,
        options.output.display()
    ))?;
    if options.model.synthetic.is_none() {
        return Ok(());
    }
    terminal::print("The weights are synthetic: the picture is a test, not an enhancement.\n")
}

fn spool(options: &Options, frames: &[Names]) -> Result<Spool> {
    let pictures = frames.iter().filter_map(|names| names.input.clone());
    let motion = frames.iter().filter_map(|names| options.motion_path(names));
    let mut inputs: Vec<PathBuf> =
        pictures.chain(motion).chain(options.model.weights.clone()).collect();
    if let Some(folder) = &options.replay {
        let first = folder.join("block00.in.npy");
        ensure!(
            first.is_file(),
            "{} is missing; --replay takes what --dump wrote",
            first.display()
        );
        inputs.extend(folder.read_dir()?.flatten().map(|entry| entry.path()));
    }
    let dumped = options
        .dump
        .iter()
        .flat_map(|at| ["output.npy", "block00.in.npy"].map(|name| at.join(name)));
    let outputs: Vec<_> = frames.iter().filter_map(|it| it.output.clone()).chain(dumped).collect();
    Spool::new(&inputs, &outputs)
}

fn run_frame(
    options: &Options,
    settings: &Settings,
    (frames, index): (&[Names], usize),
    session: &mut Session,
    spool: &mut Spool,
) -> Result<()> {
    let (names, frame) = (&frames[index], options.frame(index as u32));
    let mut picture = options.picture(names)?;
    session.input().write(0, &picture.samples.to_buffer())?;
    picture.samples = Samples::Bytes(Vec::new());
    if settings.motion.is_some() && index > 0 {
        session.motion().write(0, &options.motion(names)?.bytes)?;
    }
    if options.history.reset.contains(&names.number) {
        session.reset();
    }
    let what = format!("frame {} of {}", index + 1, frames.len());
    let progress = Progress::show(&what);
    if index + 1 == frames.len() && (options.dump.is_some() || options.replay.is_some()) {
        run_traced(options, &frame, session, spool)?;
    } else {
        session.run_with_progress(&frame, counter(&what, "launch"))?;
    }
    drop(progress);
    let Some(path) = &names.output else { return Ok(()) };
    picture.samples = Samples::from_buffer(settings.output, session.output().download()?);
    spool.add(path.clone(), &picture.encode(Kind::of(path)?)?)
}

fn run_traced(
    options: &Options,
    frame: &Frame,
    session: &mut Session,
    spool: &mut Spool,
) -> Result<()> {
    let (replay, dump) = (options.replay.as_deref(), options.dump.as_deref());
    session.run_observed(frame, &mut Folders { replay, dump, outputs: spool })?;
    let Some(folder) = dump else { return Ok(()) };
    dump_output(folder, session.geometry().frame, &session.result().download()?, spool)
}

fn dump_output(folder: &Path, size: Size, rgba_halves: &[u8], spool: &mut Spool) -> Result<()> {
    let rgb: Vec<u8> = rgba_halves.chunks(8).flat_map(|pixel| &pixel[..6]).copied().collect();
    let file = npy::encode(Element::F16, &[size.height, size.width, 3], &rgb);
    spool.add(folder.join("output.npy"), &file)
}

fn open_session(network: &mut Network, settings: &Settings) -> Result<Session> {
    Ok(network.session_with_progress(settings, counter("loading kernels and weights", "block"))?)
}

/// Shows how far the work is, until it is dropped.
fn counter(what: impl Display, unit: &str) -> impl FnMut(usize, usize) {
    let mut shown = None;
    move |done, count| {
        drop(shown.take());
        shown = Some(Progress::show(format_args!("{what}: {unit} {} of {count}", done + 1)));
    }
}

fn origin(session: &Session) -> Origin {
    let middle = &session.launches()[session.launches().len() / 2];
    Origin { kernel: "nr".into(), ..Origin::of(middle.kernel()) }
}
