//! The pipeline cache. lavapipe puts only a header in one, so `scripts/mesa-stats --time` shows its gain.

use super::{finish, tilekiln, validated};
use std::fs;
use std::path::PathBuf;

#[test]
fn an_entry_is_kept_and_a_damaged_one_never_reaches_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("pipelines");
    let run = |cache: PathBuf| {
        let mut command =
            tilekiln(folder.path(), "verify k_flag_set --device vulkan --numerics fast");
        validated(command.env("TILEKILN_PIPELINE_CACHE", cache));
    };
    run(cache.clone());
    let entries = Vec::from_iter(cache.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let [entry] = &entries[..] else { panic!("{entries:?}") };
    let whole = fs::read(entry).unwrap();
    let mut changed = whole.clone();
    *changed.last_mut().unwrap() ^= 1;
    for damaged in [&changed[..], &whole[..whole.len() - 1], b""] {
        fs::write(entry, damaged).unwrap();
        run(cache.clone());
        assert_eq!(fs::read(entry).unwrap(), whole);
    }
    // A folder that cannot be made only costs time.
    run(entry.join("inside a file"));
}

#[test]
fn the_cache_is_in_the_users_folder_unless_it_is_turned_off() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = tilekiln(folder.path(), "verify k_flag_set --device vulkan --numerics fast");
    finish(command.env("XDG_CACHE_HOME", folder.path()).env("TILEKILN_PIPELINE_CACHE", ""), 0);
    assert!(!folder.path().join("tilekiln").exists());
    finish(command.env_remove("TILEKILN_PIPELINE_CACHE"), 0);
    assert_eq!(folder.path().join("tilekiln/pipelines").read_dir().unwrap().count(), 1);
}
