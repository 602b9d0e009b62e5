//! Arrays by name, from a folder of `in_NAME.npy` files or from one `.safetensors` file. Nothing
//! is converted, and an array that nothing asks for is ignored.

use super::npy::{self, Array};
use super::safetensors::Archive;
use crate::files::has_extension;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tilekiln_dsl::__private::choices;
use tilekiln_ir::Element;

const DTYPES: &[(Element, &str)] = &[
    (Element::U8, "U8"),
    (Element::U16, "U16"),
    (Element::U32, "U32"),
    (Element::I8, "I8"),
    (Element::I32, "I32"),
    (Element::I64, "I64"),
    (Element::E5M2, "F8_E5M2"),
    (Element::E4M3, "F8_E4M3"),
    (Element::F16, "F16"),
    (Element::BF16, "BF16"),
    (Element::F32, "F32"),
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
    Safetensor { dtype: String, shape: Vec<u64>, bytes: Vec<u8> },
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
            Some(file) => file.tensors.contains_key(&self.key(name)),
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
        let Some(info) = file.tensors.get(&key) else {
            let hint =
                choices(&key, file.tensors.keys().map(|name| name.escape_debug().to_string()))
                    .replace("llowed:", "vailable:");
            bail!("{} has no tensor `{key}`; {hint}", self.path.display());
        };
        let bytes = file.data(info).with_context(|| self.place(name))?;
        let dtype = info.dtype.escape_debug().take(32).collect();
        Ok(Stored::Safetensor { dtype, shape: info.shape.clone(), bytes })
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
        let needed = DTYPES.iter().find(|pair| pair.0 == element).map_or("BOOL", |p| p.1);
        ensure!(dtype == needed, "its type is {dtype}, but the kernel takes {needed}");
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
        match (dtype.as_str(), DTYPES.iter().find(|pair| pair.1 == dtype)) {
            (_, Some(&(element, _))) => Ok(npy::decode(element, bytes).collect()),

            ("U64", _) => Ok(npy::decode_wide(bytes, |bytes| u64::from_le_bytes(bytes) as f64)),
            ("F64", _) => Ok(npy::decode_wide(bytes, f64::from_le_bytes)),
            _ => bail!("its type is {dtype}; use I32, I64, F32 or F64"),
        }
    }
}
