//! Turns what a plan or a command line calls a kernel into one.

use crate::descriptor::{self, Library};
use crate::{Diagnostic, Kernel, suggest};
use std::path::Path;

/// The kernels and descriptors that are found by name.
#[derive(Clone, Debug, Default)]
pub struct Shelf {
    /// Each has its own name.
    pub kernels: Vec<Kernel>,
    /// One that is in a folder below the others, such as `nn/linear.toml`, is found as `nn/linear`.
    pub descriptors: Library,
    /// Whether no name stands for a file.
    pub is_closed: bool,
}

impl Shelf {
    /// A kernel of this name, or else the descriptor at this path from `folder`, or else one of the shelf's.
    /// `KERNEL@m=16,size=3` is specialised for those scalars, and has those parameters.
    pub fn find(&self, name: &str, folder: &Path) -> Result<Option<Kernel>, Diagnostic> {
        if let Some(kernel) = self.kernels.iter().find(|kernel| kernel.name() == name) {
            return Ok(Some(kernel.clone()));
        }
        if let Some((plain, values)) = specialisation(name, folder) {
            let kernel = self.find(plain, folder)?;
            return kernel.map(|kernel| values.split(',').try_fold(kernel, set)).transpose();
        }
        let path = folder.join(name);
        if !self.is_closed && path.is_file() {
            return Ok(Some(self.descriptor(&path)));
        }
        let wanted = name.strip_suffix(".toml").unwrap_or(name);
        Ok(self.shipped().find(|(own, _)| *own == wanted).map(|(_, kernel)| kernel))
    }

    /// The kernel of a descriptor file, which may extend one of the shelf's. If it is the file of a listed
    /// kernel, it has that kernel's added operations.
    pub fn descriptor(&self, path: &Path) -> Kernel {
        let kernel = Kernel::from_descriptor_file(path).with_library(self.descriptors);
        let same = self.kernels.iter().find(|listed| listed.is_read_from(path));
        same.into_iter().fold(kernel, Kernel::with_operations_of)
    }

    /// The descriptors in `nn/`, by name.
    pub fn shipped(&self) -> impl Iterator<Item = (&'static str, Kernel)> {
        self.descriptors.iter().filter_map(|&(path, text)| {
            let name = path[path.rfind("/nn/")? + 1..].strip_suffix(".toml")?;
            Some((name, Kernel::embedded(path, text, self.descriptors)))
        })
    }

    /// Says that [`Shelf::find`] has found nothing.
    pub fn missing(&self, name: &str, folder: &Path) -> Diagnostic {
        let names = self.shipped().map(|it| it.0).chain(self.kernels.iter().map(|it| it.name()));
        let path = folder.join(name);
        Diagnostic::new(format!(
            "`{name}` is no built-in kernel, and there is no {}",
            path.display()
        ))
        .with_help(suggest::choices(name, names))
    }
}

/// The two sides of `KERNEL@VALUES`, unless the name is that of a file in `folder`.
pub fn specialisation<'a>(name: &'a str, folder: &Path) -> Option<(&'a str, &'a str)> {
    let is_toml = Path::new(name).extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    let is_file = folder.join(name).exists() || is_toml;
    name.rsplit_once('@').filter(|it| !is_file && !it.1.contains(['/', '\\']))
}

fn set(kernel: Kernel, setting: &str) -> Result<Kernel, Diagnostic> {
    let (name, value) = setting.split_once('=').unwrap_or_default();
    let (name, value) = (name.trim(), value.trim());
    if kernel.file().is_some_and(|file| descriptor::has_parameter(file, name)) {
        return Ok(kernel.with_parameter(name, value));
    }
    let refusal = || {
        let example = "as in `matmul_f16@m=16,n=64`";
        Diagnostic::new(format!("`{setting}` is not a name and a whole number, {example}"))
    };
    value.parse().map(|value| kernel.specialised(name, value)).map_err(|_| refusal())
}
