//! A folder of compiled kernels, each named by the hash of all that went into it.
//!
//! An entry is a checksum and an encoded product. The checksum covers the key too, so an entry
//! that is cut short, damaged or misnamed is a miss. Entries are renamed into place, and two builds
//! write the same bytes under one name, so nothing is locked. A cache that cannot be read or
//! written only costs time.

use crate::job::Product;
use crate::{Error, Options};
use sha2::{Digest, Sha256};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;
use tilekiln_ir::{Diagnostic, Location, input, tile};
use tilekiln_system::files::{self, STAGED_PREFIX};

/// Past this size, the entries that have gone unused for longest are removed.
const LIMIT_BYTES: u64 = 256 << 20;

const EXTENSION: &str = "entry";

#[derive(Clone, Debug)]
pub struct Cache {
    pub folder: PathBuf,
}

/// A SHA-256 in hexadecimal.
pub struct Key(String);

impl Key {
    /// Source locations are left out, so that moving a kernel, or adding a comment, keeps its key.
    pub fn new(kernel: &tile::Kernel, options: &Options) -> Result<Key, Error> {
        let mut kernel = tile::Kernel { location: Location::default(), ..kernel.clone() };
        forget_locations(&mut kernel.body);
        let compiler = (env!("TILEKILN_SOURCE_HASH"), options.emitter().tools_version()?);
        let inputs = (compiler, options.target.name, options.numerics, &options.schedule, kernel);
        let inputs = serde_json::to_vec(&inputs).map_err(Diagnostic::internal)?;
        Ok(Key(sha256(inputs)))
    }

    fn checksum(&self, payload: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.0).chain_update(payload).finalize().into()
    }
}

/// A digest in hexadecimal, as a key or a manifest gives it.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn forget_locations(block: &mut tile::Block) {
    for inst in &mut block.insts {
        inst.location = Location::default();
        match &mut inst.op {
            tile::Op::For { body, .. } => forget_locations(body),
            tile::Op::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(forget_locations)
            }
            _ => {}
        }
    }
}

impl Cache {
    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(&key.0).with_extension(EXTENSION)
    }

    pub fn get(&self, key: &Key) -> Option<Product> {
        let path = self.path(key);
        let entry = input::read(&path, LIMIT_BYTES).ok()?;
        let (checksum, payload) = entry.split_first_chunk()?;
        let product = Product::decode(payload).filter(|_| *checksum == key.checksum(payload))?;
        let file = File::options().write(true).open(path);
        file.and_then(|file| file.set_modified(SystemTime::now())).ok();
        Some(product)
    }

    pub fn put(&self, key: &Key, product: &Product) {
        let payload = product.encode();
        files::write(self.path(key), &[&key.checksum(&payload)[..], &payload].concat()).ok();
    }

    pub fn prune(&self) {
        self.prune_to(LIMIT_BYTES);
    }

    /// Only entries, and what killed builds left of some, are counted and removed, whatever else
    /// the folder holds.
    fn prune_to(&self, limit_bytes: u64) {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let mut entries: Vec<_> = files
            .filter_map(|file| {
                let (path, metadata) = (file.path(), file.metadata().ok()?);
                let is_entry = file.file_name().to_str()?.starts_with(STAGED_PREFIX)
                    || path.extension()? == EXTENSION && path.file_stem()?.len() == 64;
                is_entry.then_some((Reverse(metadata.modified().ok()?), metadata.len(), path))
            })
            .collect();
        entries.sort();
        let mut total_bytes = 0;
        for (_, bytes, path) in entries {
            total_bytes += bytes;
            if total_bytes > limit_bytes {
                fs::remove_file(path).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn pruning_removes_the_entries_unused_for_longest() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().to_owned() };
        let product = Product { bytes: vec![7; 10_000], ..Product::default() };
        let keys = ["a", "b", "c"].map(|letter| Key(letter.repeat(64)));
        for (seconds, key) in (1..).zip(&keys) {
            cache.put(key, &product);
            let file = File::options().write(true).open(cache.path(key)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        fs::write(folder.path().join("notes.txt"), [0; 30_000]).unwrap();
        assert_eq!(cache.get(&keys[0]), Some(product));
        cache.prune_to(25_000);
        assert_eq!(keys.map(|key| cache.get(&key).is_some()), [true, false, true]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
