//! `tilekiln bench nr`: whole frames of the moving test card, with history and seeded weights.

use crate::pictures::Picture;
use anyhow::Result;
use serde::Serialize;
use std::time::Instant;
use tilekiln::nr::{Frame, Network, Settings, Size, Timing};
use tilekiln_cli::commands::Origin;
use tilekiln_cli::commands::bench::{measure, rate, spread};
use tilekiln_cli::options::Format;
use tilekiln_cli::terminal::{self, Progress};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    origin: Origin,
    size: String,
    field: String,
    /// By the host's clock: loading the kernels, packing the weights and the first frame.
    first_frame_seconds: f64,
    runs: usize,
    median_seconds: f64,
    least_seconds: f64,
    most_seconds: f64,
    flops: u64,
    teraflops_per_second: f64,
    kernels: Vec<Share>,
}

/// One kernel's launches in a frame, added up.
#[derive(Serialize)]
struct Share {
    kernel: String,
    launches: usize,
    median_seconds: f64,
    least_seconds: f64,
    most_seconds: f64,
}

pub fn execute(
    mut network: Network,
    mut settings: Settings,
    runs: Option<u16>,
    format: &Format,
) -> Result<()> {
    let start = Instant::now();
    settings.motion = Some(Size::new(1, 1));
    let mut session = super::open_session(&mut network, &settings)?;
    session.input().write(0, &Picture::test_card(settings.size, 0).samples.to_buffer())?;
    session.motion().write(0, &[-2.0, -1.0].map(f32::to_le_bytes).concat())?;
    let origin = super::origin(&session);
    let progress = Progress::show(format_args!("timing nr on {}", origin.device));
    let first = session.run_timed(&Frame::default())?;
    let first_frame_seconds = start.elapsed().as_secs_f64();
    let frames = measure(runs, || Ok(session.run_timed(&Frame::default())?))?;
    drop(progress);

    let times = |kernel: Option<&str>| {
        let counts = |timing: &&Timing| kernel.is_none_or(|kernel| kernel == timing.kernel);
        let sum =
            |frame: &Vec<Timing>| frame.iter().filter(counts).map(|it| it.time.as_secs_f64()).sum();
        spread(frames.iter().map(sum).collect())
    };
    let mut kernels: Vec<Share> = Vec::new();
    for Timing { kernel, .. } in first {
        match kernels.iter_mut().find(|share| share.kernel == kernel) {
            Some(share) => share.launches += 1,
            None => {
                let [least_seconds, median_seconds, most_seconds] = times(Some(&kernel));
                kernels.push(Share {
                    kernel,
                    launches: 1,
                    median_seconds,
                    least_seconds,
                    most_seconds,
                });
            }
        }
    }
    let ([least_seconds, median_seconds, most_seconds], geometry) =
        (times(None), session.geometry());
    let flops = geometry.flops();
    let report = Report {
        origin,
        size: geometry.frame.to_string(),
        field: geometry.field.to_string(),
        first_frame_seconds,
        runs: frames.len(),
        median_seconds,
        least_seconds,
        most_seconds,
        flops,
        teraflops_per_second: flops as f64 / median_seconds.max(1e-9) / 1e12,
        kernels,
    };
    format.print(&report, text(&report))
}

fn text(report: &Report) -> String {
    let Report { origin, size, field, runs, .. } = report;
    let head = ["kernel", "launches", "median", "least", "most", "share"].map(String::from);
    let rows = report.kernels.iter().map(|it| {
        let [median, least, most] =
            [it.median_seconds, it.least_seconds, it.most_seconds].map(terminal::time);
        let share = format!("{:.1}%", 100.0 * it.median_seconds / report.median_seconds.max(1e-9));
        [it.kernel.clone(), it.launches.to_string(), median, least, most, share]
    });
    let table = terminal::table([head].into_iter().chain(rows));
    let [median, least, most, first] = [
        report.median_seconds,
        report.least_seconds,
        report.most_seconds,
        report.first_frame_seconds,
    ]
    .map(terminal::time);
    format!(
        "{origin}\n{table}a frame of {size} (field {field}): median {median} ({least} to {most} in \
         {runs} runs), {}\nloading and the first frame: {first}\n",
        rate(report.teraflops_per_second)
    )
}
