//! Arrays by name, from a folder of `in_NAME.npy` files or from one `.safetensors` file. Nothing
//! is converted, and an array that nothing asks for is ignored.

use super::npy::{self, Array};
use super::safetensors::Archive;
use crate::files::has_extension;
use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tilekiln_dsl::__private::choices;
use tilekiln_ir::Element;

const DTYPES: &[(Element, Dtype)] = &[
    (Element::U8, Dtype::U8),
    (Element::U16, Dtype::U16),
    (Element::U32, Dtype::U32),
    (Element::I32, Dtype::I32),
    (Element::E4M3, Dtype::F8_E4M3),
    (Element::F16, Dtype::F16),
    (Element::BF16, Dtype::BF16),
    (Element::F32, Dtype::F32),
];

#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    file: Option<Rc<Archive>>,
    /// What goes before every name.
    prefix: String,
}

pub enum Stored {
    Npy(Array),
    Safetensor { dtype: Dtype, shape: Vec<u64>, bytes: Vec<u8> },
}

/// Where arrays come from, if they are not synthetic.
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

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let (shown, mut file) = (path.display(), None);
        if !path.is_dir() {
            let is_named = has_extension(path, "safetensors");
            ensure!(is_named, "{shown} is not a folder or a .safetensors file");
            file = Some(Rc::new(Archive::open(path)?));
        }
        Ok(Source { path: path.to_owned(), file, prefix: String::new() })
    }

    /// The arrays whose names start with `step` and a dot.
    pub fn of_step(&self, step: &str) -> Source {
        Source { prefix: format!("{step}."), ..self.clone() }
    }

    pub fn has(&self, name: &str) -> bool {
        match &self.file {
            Some(file) => file.header.info(&self.key(name)).is_some(),
            None => self.npy_path(name).exists(),
        }
    }

    /// Where the array is, or should be.
    pub fn place(&self, name: &str) -> String {
        match self.file {
            Some(_) => format!("`{}` in {}", self.key(name), self.path.display()),
            None => self.npy_path(name).display().to_string(),
        }
    }

    pub fn read(&self, name: &str) -> Result<Stored> {
        let Some(file) = self.file.as_deref() else {
            return Ok(Stored::Npy(Array::read(&self.npy_path(name))?));
        };
        let key = self.key(name);
        let Some(info) = file.header.info(&key) else {
            let mut names: Vec<_> = file.header.tensors().into_keys().collect();
            names.sort();
            let hint = choices(&key, names.iter().map(|name| name.escape_debug().to_string()))
                .replace("llowed:", "vailable:");
            bail!("{} has no tensor `{key}`; {hint}", self.path.display());
        };
        let bytes = file.data(info).with_context(|| self.place(name))?;
        let shape = info.shape.iter().map(|&extent| extent as u64).collect();
        Ok(Stored::Safetensor { dtype: info.dtype, shape, bytes })
    }

    /// The bytes of an array that must have this type and shape.
    pub fn bytes(&self, name: &str, element: Element, shape: &[u32]) -> Result<Vec<u8>> {
        self.read(name)?.into_bytes(element, shape).with_context(|| self.place(name))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn npy_path(&self, name: &str) -> PathBuf {
        let paths =
            ["npy", "NPY"].map(|end| self.path.join(format!("in_{}.{end}", self.key(name))));
        paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
    }
}

impl Stored {
    pub fn shape(&self) -> &[u64] {
        match self {
            Stored::Npy(Array { shape, .. }) | Stored::Safetensor { shape, .. } => shape,
        }
    }

    /// Its bytes, if it has this type and shape.
    pub fn into_bytes(self, element: Element, wanted: &[u32]) -> Result<Vec<u8>> {
        let (dtype, shape, bytes) = match self {
            Stored::Npy(array) => return array.into_bytes(element, wanted),
            Stored::Safetensor { dtype, shape, bytes } => (dtype, shape, bytes),
        };
        let needed = DTYPES.iter().find(|pair| pair.0 == element).map_or(Dtype::BOOL, |p| p.1);
        ensure!(dtype == needed, "its type is {dtype:?}, but the kernel takes {needed:?}");
        let wanted: Vec<u64> = wanted.iter().map(|&extent| extent.into()).collect();
        let hint = if shape.iter().rev().eq(&wanted) { "; transpose it" } else { "" };
        ensure!(shape == wanted, "its shape is {shape:?}, but the kernel takes {wanted:?}{hint}");
        Ok(bytes)
    }

    /// Its elements, as the values of scalars.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let (dtype, bytes) = match self {
            Stored::Npy(array) => return array.numbers(),
            Stored::Safetensor { dtype, bytes, .. } => (dtype, bytes),
        };
        let Some(&(element, _)) = DTYPES.iter().find(|pair| pair.1 == *dtype) else {
            bail!("its type is {dtype:?}; use I32, U32 or F32");
        };
        Ok(npy::decode(element, bytes).collect())
    }
}
