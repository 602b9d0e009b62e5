//! `tilekiln.tuning.toml`: a schedule for each kernel and target that has one.
//!
//! Every later release reads what an earlier one did. A new key needs a default; any other change
//! needs a new [`Tuning::VERSION`].

mod keys;
mod read;
#[cfg(test)]
mod tests;

use crate::{Error, source};
use std::path::Path;
use tilekiln_dsl::__private::choices;
use tilekiln_ir::Schedule;
use tilekiln_ir::{Diagnostic, Location};

/// The schedules of a tuning file, which replace the compiler's own choices. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    kernel: String,
    /// Where the kernel is named.
    kernel_place: Location,
    target: &'static str,
    pub schedule: Schedule,
    /// Where the schedule's value is, or its target's name if it has several.
    pub place: Location,
}

impl Tuning {
    /// The name under which a build script looks for the file, beside `Cargo.toml`.
    pub const FILE: &str = "tilekiln.tuning.toml";

    /// The version of the format that this release writes.
    pub const VERSION: i64 = 1;

    /// Reads a tuning file. The error holds every mistake, with its line.
    pub fn read(path: impl AsRef<Path>) -> Result<Tuning, Error> {
        let path = path.as_ref();
        Tuning::parse(&path.to_string_lossy(), &source::read(path)?)
    }

    /// As [`Tuning::read`], from the text of the file `name`.
    pub fn parse(name: &str, text: &str) -> Result<Tuning, Error> {
        Ok(Tuning { entries: read::entries(name, text)? })
    }

    /// These schedules, and where there is none, those that `other` has for the `wanted` kernels.
    #[must_use]
    pub fn or(mut self, other: &Tuning, wanted: impl Fn(&str) -> bool) -> Tuning {
        self.entries.extend(other.entries.iter().filter(|entry| wanted(&entry.kernel)).cloned());
        self
    }

    /// The schedule of a kernel on a target, which is the default if it has no entry.
    pub fn schedule(&self, kernel: &str, target: &str) -> Schedule {
        self.entry(kernel, target).map(|entry| entry.schedule.clone()).unwrap_or_default()
    }

    /// Refuses the entries of any kernel but these.
    pub fn check_kernels(&self, names: &[&str]) -> Result<(), Error> {
        let unknown = self.entries.iter().filter(|entry| !names.contains(&&*entry.kernel));
        let errors = unknown.map(|Entry { kernel, kernel_place, .. }| {
            let error = Diagnostic::new(format!("unknown kernel `{kernel}`")).at(kernel_place);
            Err::<(), _>(error.with_help(choices(kernel, names)).into())
        });
        Error::collect(errors).map(drop)
    }

    /// The keys that state `schedule` in a file, each with its value as TOML.
    pub fn settings(schedule: &Schedule) -> Vec<(String, String)> {
        keys::stated(schedule).into_iter().map(|(key, value)| (key, value.to_string())).collect()
    }

    pub(crate) fn entry(&self, kernel: &str, target: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.kernel == kernel && entry.target == target)
    }
}
