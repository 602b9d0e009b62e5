//! Arrays by name: from a folder of `in_NAME.npy` files and pictures, from a checkpoint, or from one
//! picture. Only weights are converted, and an array that nothing asks for is ignored.

use super::npy::{self, Array};
use super::picture::{self, Form, Pixels};
use anyhow::{Context, Result, bail, ensure};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tilekiln_ir::Element;
use tilekiln_ir::signature::Weight;
use tilekiln_runtime::plan::{Arrays, convert, dtype, missing};
use tilekiln_runtime::{Checkpoint, Error, ErrorKind};

#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    kind: Kind,
    /// The first picture that was read. One that is written takes its colour profile.
    pub picture: OnceCell<Rc<Pixels>>,
}

#[derive(Clone)]
enum Kind {
    Folder,
    Checkpoint(Rc<Checkpoint>),
    Picture,
}

pub enum Stored {
    Npy(Array),
    Typed { dtype: String, shape: Vec<u64>, bytes: Vec<u8> },
}

/// Where arrays come from, if they are not synthetic.
#[derive(Default)]
pub struct Sources {
    pub inputs: Option<Source>,
    pub weights: Option<Source>,
}

impl Sources {
    /// Without a path of their own, the weights are with the inputs.
    pub fn open(inputs: Option<&Path>, weights: Option<&Path>) -> Result<Sources> {
        let inputs = inputs.map(Source::open).transpose()?;
        let weights = weights.map(Source::open).transpose()?;
        Ok(Sources { weights: weights.or_else(|| inputs.clone()), inputs })
    }
}

/// The names of a folder's `in_NAME.npy` files.
fn arrays_in(folder: &Path) -> Vec<String> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    let files = files.filter(|path| crate::files::has_extension(path, "npy"));
    files
        .filter_map(|path| Some(path.file_stem()?.to_str()?.strip_prefix("in_")?.to_owned()))
        .collect()
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let kind = if Checkpoint::is_at(path) && arrays_in(path).is_empty() {
            Kind::Checkpoint(Checkpoint::open(path)?.into())
        } else if path.is_dir() {
            Kind::Folder
        } else {
            let is = |ends: &[&str]| ends.iter().any(|end| crate::files::has_extension(path, end));
            let fix = if is(&["npy"]) {
                "; give its folder, with the file named in_NAME.npy"
            } else if is(&["pt", "pth", "bin", "ckpt"]) {
                "; save PyTorch's tensors with `safetensors.torch.save_file`"
            } else {
                ""
            };
            ensure!(
                picture::is_named(path),
                "{} is not a folder or a .safetensors file, or a picture{fix}",
                path.display()
            );
            Kind::Picture
        };
        Ok(Source { path: path.to_owned(), kind, picture: OnceCell::new() })
    }

    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        if let Kind::Checkpoint(checkpoint) = &self.kind { Some(checkpoint) } else { None }
    }

    /// Where the array is, or should be.
    pub fn place(&self, name: &str) -> String {
        match &self.kind {
            Kind::Checkpoint(checkpoint) => format!("`{name}` in {}", checkpoint.path().display()),
            _ => {
                self.picture_path(name).unwrap_or_else(|| self.npy_path(name)).display().to_string()
            }
        }
    }

    pub fn read(&self, name: &str) -> Result<Stored> {
        let Kind::Checkpoint(checkpoint) = &self.kind else {
            return Ok(Stored::Npy(Array::read(&self.npy_path(name))?));
        };
        let (dtype, shape, _) = checkpoint.describe(name)?;
        Ok(Stored::Typed { dtype, shape: shape.into(), bytes: checkpoint.read(name)? })
    }

    /// As `read`, for one of the inputs `all`. It may be a picture, which then takes this form.
    pub fn input(&self, name: &str, form: Form, all: &[&str]) -> Result<Stored> {
        let Some(path) = self.picture_path(name) else { return self.read(name) };
        ensure!(
            all.len() == 1 || !matches!(self.kind, Kind::Picture),
            "a picture is one input, but there are {}; give a folder with in_NAME.png or in_NAME.npy for each",
            all.join(", ")
        );
        let pixels = Rc::new(picture::read(&path)?);
        self.picture.get_or_init(|| pixels.clone());
        pixels.to_array(form).with_context(|| format!("{} as `{name}`", path.display()))
    }

    fn picture_path(&self, name: &str) -> Option<PathBuf> {
        let ends =
            picture::EXTENSIONS.iter().flat_map(|end| [(*end).to_owned(), end.to_uppercase()]);
        match self.kind {
            Kind::Picture => Some(self.path.clone()),
            Kind::Folder if !self.has(name) => ends
                .map(|end| self.path.join(format!("in_{name}.{end}")))
                .find(|path| path.exists()),
            _ => None,
        }
    }

    fn npy_path(&self, name: &str) -> PathBuf {
        let paths = ["npy", "NPY"].map(|end| self.path.join(format!("in_{name}.{end}")));
        paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
    }

    fn npy_weight(&self, name: &str, weight: &Weight) -> Result<Vec<u8>> {
        let (shown, present) = (self.path.display(), || arrays_in(&self.path));
        ensure!(
            !matches!(self.kind, Kind::Picture),
            "{shown} holds no weights; give them with --weights"
        );
        if !self.has(name) {
            let absent = missing(&shown.to_string(), name, present().iter().map(String::as_str));
            bail!("{}: {absent}", self.place(name));
        }
        let array = Array::read(&self.npy_path(name))?;
        let read = match array.float_type().filter(|_| weight.element.is_float()) {
            Some(found) => {
                convert(weight, found, &array.shape.clone(), || Ok(array.bytes)).map_err(Into::into)
            }
            None => array.into_bytes(weight.element, &weight.shape),
        };
        read.with_context(|| self.place(name))
    }
}

impl Arrays for Source {
    fn has(&self, name: &str) -> bool {
        self.checkpoint()
            .map_or_else(|| self.npy_path(name).exists(), |checkpoint| checkpoint.has(name))
    }

    fn weight(&self, name: &str, weight: &Weight) -> tilekiln_runtime::Result<Vec<u8>> {
        let invalid = |error| Error::new(ErrorKind::Invalid, format_args!("{error:#}"));
        match self.checkpoint() {
            Some(checkpoint) => checkpoint.weight(name, weight),
            None => self.npy_weight(name, weight).map_err(invalid),
        }
    }
}

impl Stored {
    pub fn shape(&self) -> &[u64] {
        match self {
            Stored::Npy(Array { shape, .. }) | Stored::Typed { shape, .. } => shape,
        }
    }

    /// Its bytes, if it has this type and shape.
    pub fn into_bytes(self, element: Element, wanted: &[u32]) -> Result<Vec<u8>> {
        let (found, shape, bytes) = match self {
            Stored::Npy(array) => return array.into_bytes(element, wanted),
            Stored::Typed { dtype, shape, bytes } => (dtype, shape, bytes),
        };
        ensure!(
            found == dtype(element),
            "its type is {found}, but the kernel takes {}",
            dtype(element)
        );
        let wanted: Vec<u64> = wanted.iter().map(|&extent| extent.into()).collect();
        let hint = if shape.iter().rev().eq(&wanted) { "; transpose it" } else { "" };
        ensure!(shape == wanted, "its shape is {shape:?}, but the kernel takes {wanted:?}{hint}");
        Ok(bytes)
    }

    /// Its elements, as the values of scalars.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let (found, bytes) = match self {
            Stored::Npy(array) => return array.numbers(),
            Stored::Typed { dtype, bytes, .. } => (dtype.as_str(), bytes),
        };
        match (found, Element::ALL.iter().find(|&&it| it != Element::Bool && dtype(it) == found)) {
            (_, Some(&element)) => Ok(npy::decode(element, bytes).collect()),
            ("U64", _) => Ok(npy::decode_wide(bytes, |bytes| u64::from_le_bytes(bytes) as f64)),
            ("F64", _) => Ok(npy::decode_wide(bytes, f64::from_le_bytes)),
            _ => bail!("its type is {found}; use I32, I64, F32 or F64"),
        }
    }
}
