//! Which tuning file a command reads.

use crate::catalog::{self, catalog};
use crate::files::has_extension;
use crate::terminal;
use anyhow::Result;
use std::path::{Path, PathBuf};
use tilekiln_driver::Tuning;
use tilekiln_dsl::Kernel;

#[derive(clap::Args)]
pub struct File {
    /// The file of schedules [default: tilekiln.tuning.toml, if this folder has it]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    tuning: Option<PathBuf>,
}

impl File {
    pub fn path(&self) -> &Path {
        self.tuning.as_deref().unwrap_or(Path::new(Tuning::FILE))
    }

    /// Gives its schedules to the catalog. A file that the user named must be there.
    pub fn load(&self) -> Result<()> {
        self.read().map(catalog::use_tuning)
    }

    pub fn load_if_present(&self) -> Result<()> {
        if self.path().exists() { self.load() } else { Ok(()) }
    }

    /// As `load`, and warns of entries for kernels that are not built in, among `kernels`, or
    /// beside the file. It is no error, since the file may serve other kernels too.
    pub fn load_and_check(&self, kernels: &[String]) -> Result<()> {
        let tuning = self.read()?;
        let beside = self.path().with_file_name(".").read_dir().into_iter().flatten().flatten();
        let beside = beside.map(|file| file.path());
        let files = beside.filter(|path| has_extension(path, "toml"));
        let plain = |name| {
            tilekiln_dsl::__private::specialisation(name, Path::new("")).map_or(name, |it| it.0)
        };
        let files = kernels.iter().map(|name| PathBuf::from(plain(name.as_str()))).chain(files);
        let described: Vec<_> = files.map(Kernel::from_descriptor_file).collect();
        let names: Vec<_> = described.iter().chain(&catalog().kernels).map(Kernel::name).collect();
        // The name of a specialised kernel is its own, a scalar's and a number.
        let is_specialised = |entry: &str| {
            let mut rests =
                names.iter().filter_map(|name| entry.strip_prefix(name)?.strip_prefix('_'));
            rests.any(|rest| rest.ends_with(|it: char| it.is_ascii_digit()))
        };
        // A plan's step names its kernel by a hash of its parameters.
        let is_hash = |part: &str| part.len() == 8 && part.bytes().all(|it| it.is_ascii_hexdigit());
        let others = Tuning::default()
            .or(&tuning, |entry| !is_specialised(entry) && !entry.split('_').any(is_hash));
        for unknown in others.check_kernels(&names).err().iter().flat_map(|e| e.diagnostics()) {
            let help = unknown.help.as_deref().and_then(|help| help.split_once(" Allowed:"));
            let guess = help.map_or("this command does not use its schedule", |(guess, _)| guess);
            terminal::print_warning(format_args!(
                "{}: {}; {guess}",
                unknown.location, unknown.message
            ));
        }
        catalog::use_tuning(tuning);
        Ok(())
    }

    fn read(&self) -> Result<Tuning> {
        let is_wanted = self.tuning.is_some() || self.path().exists();
        Ok(if is_wanted { Tuning::read(self.path())? } else { Tuning::default() })
    }
}
