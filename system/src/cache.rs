//! A folder of results, each named by the hash of all that went into it.
//!
//! An entry is a checksum and a payload. The checksum covers the key too, so an entry that is cut
//! short, damaged or misnamed is a miss. Entries are renamed into place, and any of two that share a
//! name will do, so nothing is locked. A cache that cannot be read or written only costs time.

use crate::files::{self, STAGED_PREFIX};
use sha2::{Digest, Sha256};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

/// Past this size, the entries that have gone unused for longest are removed.
const LIMIT_BYTES: u64 = 256 << 20;

const EXTENSION: &str = "entry";

/// Any number of processes may share one.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

/// A SHA-256 in hexadecimal.
pub struct Key(String);

impl Key {
    /// The key of a result that depends on just these.
    pub fn of(inputs: &[&[u8]]) -> Key {
        let add = |all: Sha256, input| all.chain_update(Sha256::digest(input));
        Key(format!("{:x}", inputs.iter().fold(Sha256::new(), add).finalize()))
    }

    fn checksum(&self, payload: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.0).chain_update(payload).finalize().into()
    }
}

impl Cache {
    /// The folder is made when it gets its first entry.
    pub fn new(folder: PathBuf) -> Cache {
        Cache { folder }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(&key.0).with_extension(EXTENSION)
    }

    /// What was put under this key, if it is still whole.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        // Opening a pipe would wait for its writer.
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= LIMIT_BYTES)?;
        let entry = fs::read(&path).ok()?;
        let (_, payload) = entry.split_first_chunk().filter(|it| *it.0 == key.checksum(it.1))?;
        let file = File::options().write(true).open(path);
        file.and_then(|file| file.set_modified(SystemTime::now())).ok();
        Some(payload.to_vec())
    }

    /// Adds or replaces an entry.
    pub fn put(&self, key: &Key, payload: &[u8]) {
        files::write(self.path(key), &[&key.checksum(payload)[..], payload].concat()).ok();
    }

    /// Brings it down to 256 MiB.
    pub fn prune(&self) {
        self.prune_to(LIMIT_BYTES);
    }

    /// Only entries, and what killed processes left of some, are counted and removed, whatever else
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
        let cache = Cache::new(folder.path().to_owned());
        let product = vec![7; 10_000];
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
