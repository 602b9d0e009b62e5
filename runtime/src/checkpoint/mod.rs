//! A network's weights as they are published.

mod safetensors;
mod weights;

pub use weights::{Arrays, convert, dtype, missing, read_weights};

use crate::{Error, Result};
use safetensors::{Archive, TensorInfo};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use tilekiln_ir::input;
use tilekiln_ir::signature::Weight;

const LARGEST_INDEX_BYTES: u64 = 64 << 20;

/// Tensors by name, in one `.safetensors` file or in the shards of one. Only their headers are read
/// until a tensor is asked for.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    shards: Vec<Archive>,
    /// The shard of each tensor.
    homes: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

fn ends_with(path: &Path, end: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(end)
}

impl Checkpoint {
    /// Opens a `.safetensors` file, the `.safetensors.index.json` of its shards, or a folder with one
    /// of either.
    pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
        let path = path.as_ref();
        if path.is_dir() {
            let (shown, found) = (path.display(), Checkpoint::found_in(path));
            let names = found.iter().filter_map(|it| it.file_name()).map(|it| it.to_string_lossy());
            return match &found[..] {
                [only] => Checkpoint::open(only),
                [] => Err(Error::invalid(format_args!("{shown} has no .safetensors file"))),
                _ => Err(Error::invalid(format_args!(
                    "{shown} has several checkpoints; name one of {}",
                    Vec::from_iter(names.take(8)).join(", ")
                ))),
            };
        } else if ends_with(path, ".json") {
            return Checkpoint::sharded(path);
        }
        let file = Archive::open(path)?;
        let homes = file.tensors.keys().map(|name| (name.clone(), 0)).collect();
        Ok(Checkpoint { path: path.to_owned(), shards: vec![file], homes })
    }

    /// Whether [`Checkpoint::open`] is meant for this path, by its name or those of the files in it.
    pub fn is_at(path: &Path) -> bool {
        match path.is_dir() {
            true => !Checkpoint::found_in(path).is_empty(),
            false => ends_with(path, ".safetensors") || ends_with(path, ".index.json"),
        }
    }

    /// A folder's indexes, or else its `.safetensors` files. Hidden files are other systems' notes.
    fn found_in(folder: &Path) -> Vec<PathBuf> {
        let files = folder.read_dir().into_iter().flatten().flatten();
        let files = files.filter(|it| !it.file_name().to_string_lossy().starts_with('.'));
        let files = BTreeSet::from_iter(files.map(|file| file.path()));
        let ending = |end| Vec::from_iter(files.iter().filter(|it| ends_with(it, end)).cloned());
        Some(ending(".safetensors.index.json"))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| ending(".safetensors"))
    }

    fn sharded(path: &Path) -> Result<Checkpoint> {
        let refusal = |cause: &dyn std::fmt::Display| Error::invalid(cause).about(path.display());
        let bytes = input::read(path, LARGEST_INDEX_BYTES).map_err(|it| refusal(&it))?;
        let text = input::text(&path.to_string_lossy(), &bytes).map_err(Error::invalid)?;
        let Index { weight_map } = serde_json::from_str(text).map_err(|cause| {
            refusal(&format_args!("this is not the index of a checkpoint: {cause}"))
        })?;
        let (mut shards, mut numbers, mut homes) =
            (Vec::<Archive>::new(), BTreeMap::new(), BTreeMap::new());
        for (name, file) in weight_map {
            if !Path::new(&file).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(refusal(&format_args!("the shard {file:?} is not in its folder")));
            }
            let number = *numbers.entry(file.clone()).or_insert(shards.len());
            if number == shards.len() {
                shards.push(Archive::open(&path.with_file_name(&file))?);
            }
            if !shards[number].tensors.contains_key(&name) {
                return Err(refusal(&format_args!(
                    "it has {name:?} in {file:?}, where that is not"
                )));
            }
            homes.insert(name, number);
        }
        Ok(Checkpoint { path: path.to_owned(), shards, homes })
    }

    /// The file that was opened, or was found in the folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of its tensors, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.homes.keys().map(String::as_str)
    }

    /// A tensor's type as safetensors names it, its shape, and its size in bytes.
    pub fn describe(&self, name: &str) -> Result<(String, &[u64], u64)> {
        let (_, tensor) = self.find(name)?;
        Ok((tensor.dtype.escape_debug().take(32).collect(), &tensor.shape, tensor.bytes()))
    }

    /// A tensor's bytes, as they are stored.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let (shard, tensor) = self.find(name)?;
        shard.data(tensor).map_err(|cause| Error::invalid(cause).about(shard.path.display()))
    }

    fn find(&self, name: &str) -> Result<(&Archive, &TensorInfo)> {
        let absent = || missing(&self.file_name(), name, self.names());
        let shard = &self.shards[*self.homes.get(name).ok_or_else(absent)?];
        Ok((shard, &shard.tensors[name]))
    }

    /// A hub's cache has long paths, which would bury a message.
    fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Arrays for Checkpoint {
    fn has(&self, name: &str) -> bool {
        self.homes.contains_key(name)
    }

    fn weight(&self, name: &str, weight: &Weight) -> Result<Vec<u8>> {
        let (dtype, shape, _) = self.describe(name)?;
        let converted = convert(weight, &dtype, shape, || self.read(name));
        converted.map_err(|it| {
            it.about(format_args!("`{}` in {}", name.escape_debug(), self.file_name()))
        })
    }
}
