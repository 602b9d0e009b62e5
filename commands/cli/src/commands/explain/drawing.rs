//! Draws a plan as SVG: a row for each step, and a line for each tensor from its writer to its readers.

use super::plan::Report;
use crate::terminal;
use std::collections::BTreeMap;
use std::fmt::{Error, Write};

const ROW: usize = 24;
const TOP: usize = 84;
/// The room for the lines that pass steps by, and for a character of the text.
const LINES: usize = 100;
const CHARACTER: usize = 8;
const BAR: f64 = 160.0;

fn escaped(text: &str) -> String {
    let legal = text.replace(['\u{fffe}', '\u{ffff}'], " ");
    legal.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn draw(report: &Report) -> Result<String, Error> {
    let cells = Vec::from_iter(
        report.steps.iter().map(|it| [it.name.into(), it.kernel.into(), it.gives()]),
    );
    let width = |column: usize| {
        CHARACTER
            * (2 + cells.iter().map(|row: &[String; 3]| row[column].len()).fold(6, usize::max))
    };
    let (name_x, kernel_x) = (LINES + 16, LINES + 16 + width(0));
    let (gives_x, time_x) = (kernel_x + width(1), kernel_x + width(1) + width(2));
    let (memory_x, totals) = (time_x + BAR as usize + 150, report.totals());
    let size = [
        (memory_x + BAR as usize + 100).max(CHARACTER * totals.len()),
        TOP + ROW * cells.len() + 10,
    ];
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" font-family=\"monospace\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"10\" y=\"22\" font-weight=\"bold\">{}: {}</text>\n<text x=\"10\" y=\"42\">{totals}</text>\n",
        size[0],
        size[1],
        report.plan,
        escaped(report.summary)
    );
    let titles = ["step", "kernel", "gives", "share of the time", "memory in use"];
    for (x, title) in [name_x, kernel_x, gives_x, time_x, memory_x].into_iter().zip(titles) {
        writeln!(svg, "<text x=\"{x}\" y=\"{}\" font-weight=\"bold\">{title}</text>", TOP - 12)?;
    }
    let longest = report.steps.iter().map(|step| step.microseconds).fold(1e-9, f64::max);
    let (middle, mut writers) =
        (|row: usize| TOP + ROW * row + ROW / 2, BTreeMap::<&str, usize>::new());
    for (row, (step, texts)) in report.steps.iter().zip(&cells).enumerate() {
        let y = middle(row);
        for &from in step.reads.iter().filter_map(|name| writers.get(name)) {
            let (bend, start) = (LINES - (14 * (row - from - 1)).min(LINES - 4), middle(from));
            writeln!(
                svg,
                "<path d=\"M{LINES} {start}C{bend} {start} {bend} {y} {LINES} {y}\" fill=\"none\" stroke=\"#555\"/>"
            )?;
        }
        writers.extend(step.writes.iter().map(|tensor| (tensor.name, row)));
        writeln!(svg, "<circle cx=\"{LINES}\" cy=\"{y}\" r=\"4\" fill=\"#333\"/>")?;
        for (x, text) in [name_x, kernel_x, gives_x].into_iter().zip(texts) {
            writeln!(svg, "<text x=\"{x}\" y=\"{}\">{text}</text>", y + 4)?;
        }
        let time =
            format!("{:.1}%, {}", report.share(step), terminal::time(step.microseconds / 1e6));
        let in_use = step.live_bytes as f64 / report.peak_bytes.max(1) as f64;
        let bars = [
            (time_x, step.microseconds / longest, "#d95f02", time),
            (memory_x, in_use, "#1b9e77", terminal::size(step.live_bytes)),
        ];
        for (x, part, colour, label) in bars {
            let length = (BAR * part).ceil() as usize;
            writeln!(
                svg,
                "<rect x=\"{x}\" y=\"{}\" width=\"{length}\" height=\"14\" fill=\"{colour}\"/>",
                y - 7
            )?;
            writeln!(svg, "<text x=\"{}\" y=\"{}\">{label}</text>", x + length + 6, y + 4)?;
        }
    }
    Ok(svg + "</svg>\n")
}
