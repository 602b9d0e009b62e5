//! A run's arrays, on their way to files and into the report.

use super::Options;
use crate::data::npy;
use crate::data::picture::{self, Pixels};
use crate::data::source::Sources;
use crate::terminal;
use crate::usage;
use anyhow::{Context, Result, bail};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::path::Path;
use tilekiln_ir::Element;
use tilekiln_system::files::Outputs;

#[derive(Serialize)]
pub struct Output {
    name: String,
    pub element: Element,
    shape: Vec<u32>,
    sha256: String,
    /// How many of its elements are NaN, and how many are infinite.
    nan: usize,
    infinite: usize,
    /// The elements of a plan's small output, and what `--labels` calls them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Option<String>>,
}

impl Output {
    /// Empty if all of its elements are finite.
    fn not_finite(&self) -> String {
        let counts = [(self.nan, "NaN"), (self.infinite, "infinite")];
        let counts = counts.iter().filter(|pair| pair.0 > 0);
        counts.map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(" and ")
    }

    /// Its elements on one line, or with labels, one to a line.
    pub fn elements(&self) -> String {
        let number = |value: &f64| {
            if self.element.is_float() { format!("{value:.4}") } else { value.to_string() }
        };
        let labelled = self.values.iter().zip(&self.labels);
        match (&self.values[..], &self.labels[..]) {
            ([], _) => String::new(),
            (values, []) => {
                format!("{}: {}\n", self.name, Vec::from_iter(values.iter().map(number)).join(", "))
            }
            _ => {
                let rows = labelled.map(|(value, label)| {
                    [format!("  {value}"), label.clone().unwrap_or_default()]
                });
                format!("{}:\n{}", self.name, terminal::table(rows))
            }
        }
    }
}

#[derive(Default)]
pub struct Results<'a> {
    out: Option<&'a Path>,
    /// The picture that was read.
    like: Option<&'a Pixels>,
    pub files: Outputs,
    outputs: Vec<Output>,
    trace: Vec<Output>,
}

impl<'a> Results<'a> {
    /// It refuses, before the work, `outputs` that `--out` cannot hold.
    pub fn new(
        options: &'a Options,
        sources: &'a Sources,
        outputs: Vec<(&str, Element, Vec<u32>)>,
    ) -> Result<Self> {
        let out = options.out.as_deref();
        if let Some(path) = out.filter(|path| picture::is_named(path)) {
            usage::refuse(&["trace"], "where --out is a picture, and not a folder")?;
            let [(name, element, shape)] = &outputs[..] else {
                let names = Vec::from_iter(outputs.iter().map(|output| output.0)).join(", ");
                bail!(
                    "{} can hold one output, but there are these: {names}; give --out a folder",
                    path.display()
                );
            };
            picture::sides(*element, shape)
                .with_context(|| format!("`{name}` cannot be {}", path.display()))?;
        }
        let like = sources.inputs.as_ref().and_then(|source| source.picture.get()).map(|it| &**it);
        Ok(Results { out, like, ..Results::default() })
    }

    pub fn add(
        &mut self,
        is_trace: bool,
        name: &str,
        element: Element,
        shape: Vec<u32>,
        bytes: &[u8],
    ) -> Result<&mut Output> {
        let (kind, list) =
            if is_trace { ("trace", &mut self.trace) } else { ("out", &mut self.outputs) };
        match self.out {
            Some(path) if picture::is_named(path) => {
                let file = picture::encode(path, element, &shape, bytes, self.like);
                self.files.add_parts(
                    path.to_owned(),
                    &[&file.with_context(|| path.display().to_string())?],
                )?;
            }
            Some(folder) => {
                self.files.add_parts(
                    folder.join(format!("{kind}_{name}.npy")),
                    &[&npy::header(element, &shape), bytes],
                )?;
            }
            None => {}
        }
        let (sha256, [nan, infinite]) =
            (format!("{:x}", Sha256::digest(bytes)), not_finite(element, bytes));
        let (name, values, labels) = (name.into(), Vec::new(), Vec::new());
        Ok(list.push_mut(Output { name, element, shape, sha256, nan, infinite, values, labels }))
    }

    /// The outputs, and the trace.
    pub fn finish(self) -> Result<(Vec<Output>, Vec<Output>)> {
        self.files.finish()?;
        for output in self.outputs.iter().filter(|output| output.nan + output.infinite > 0) {
            let all: u64 = output.shape.iter().copied().map(u64::from).product();
            let (name, counts) = (&output.name, output.not_finite());
            terminal::print_warning(format_args!("`{name}` has {counts} among its {all} elements"));
        }
        Ok((self.outputs, self.trace))
    }
}

fn not_finite(element: Element, bytes: &[u8]) -> [usize; 2] {
    let values = npy::decode(element, if element.is_float() { bytes } else { &[] });
    values.fold([0; 2], |[nan, infinite], it| {
        [nan + usize::from(it.is_nan()), infinite + usize::from(it.is_infinite())]
    })
}

pub fn listing(outputs: &[Output], trace: &[Output]) -> String {
    let row = |label: &str, output: &Output| {
        let ty = format!("{} {:?}", output.element, output.shape);
        let digest = format!("sha256 {}", &output.sha256[..16]);
        [format!("  {label}{}", output.name), ty, digest, output.not_finite()]
    };
    let traced = trace.iter().map(|output| row("trace ", output));
    terminal::table(outputs.iter().map(|output| row("", output)).chain(traced))
}
