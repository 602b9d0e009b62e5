//! A folder as other ports keep it: `manifest.json`, and the records in files under `model/`.

use super::records::{BLOCKS, RECORDS};
use super::stored::{Fault, Stored, check_count, check_size, find, read_file, read_within};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::path::{Component, Path, PathBuf};
use tilekiln_inspect::weights::brief;

pub(super) const MANIFEST: &str = "manifest.json";
/// Parsed JSON can take a hundred times the room of its text.
const LARGEST_MANIFEST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Manifest {
    totals: Totals,
    stages: Vec<Stage>,
    tensors: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    block_count: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stage {
    id: serde_json::Value,
    file: PathBuf,
    packed_byte_length: u64,
    sha256: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    stage: serde_json::Value,
    stage_offset: usize,
    byte_length: u64,
}

pub(super) fn read(folder: &Path) -> Result<Stored, Fault> {
    let text = read_within(&folder.join(MANIFEST), LARGEST_MANIFEST_BYTES)
        .map_err(|fault| format!("{MANIFEST} {fault}"))?;
    let manifest: Manifest = serde_json::from_slice(&text)
        .map_err(|error| format!("{MANIFEST} does not describe these weights: {error}"))?;
    let mut places = Vec::new();
    for record in RECORDS.iter() {
        let entry = find(record, &manifest.tensors, |entry| entry.name.as_bytes())?;
        check_size(record, entry.byte_length)?;
        let stage = manifest.stages.iter().position(|stage| stage.id == entry.stage);
        let unlisted = || format!("record `{}` is in a stage that is not listed", record.name);
        places.push((stage.ok_or_else(unlisted)?, entry.stage_offset));
    }
    check_count(manifest.tensors.len() as u64)?;
    if manifest.totals.block_count != BLOCKS {
        return Err(format!("has {} blocks, not {BLOCKS}", manifest.totals.block_count));
    }

    let mut bytes = vec![0; RECORDS.iter().map(|record| record.bytes).sum()];
    let mut done = Vec::new();
    for (first, &(number, _)) in RECORDS.iter().zip(&places) {
        if done.contains(&number) {
            continue;
        }
        done.push(number);
        let stage = &manifest.stages[number];
        let file = brief(stage.file.as_os_str().as_encoded_bytes());
        let about =
            |name: &str, fault| format!("record `{name}` is in model/{file}, which {fault}");
        let contents = read_stage(folder, stage).map_err(|fault| about(&first.name, fault))?;
        for (record, &(_, start)) in RECORDS.iter().zip(&places).filter(|(_, at)| at.0 == number) {
            let stored = contents.get(start..).and_then(|rest| rest.get(..record.bytes));
            let stored = stored.ok_or_else(|| about(&record.name, "is cut short".into()))?;
            bytes[record.offset_bytes..][..record.bytes].copy_from_slice(stored);
        }
        check_stage(stage, &contents).map_err(|fault| about(&first.name, fault))?;
    }
    Ok(Stored { bytes, starts: RECORDS.iter().map(|record| record.offset_bytes).collect() })
}

fn read_stage(folder: &Path, stage: &Stage) -> Result<Vec<u8>, Fault> {
    if !stage.file.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err("is not a path inside the folder".into());
    }
    read_file(&folder.join("model").join(&stage.file))
}

fn check_stage(stage: &Stage, contents: &[u8]) -> Result<(), Fault> {
    if contents.len() as u64 != stage.packed_byte_length {
        return Err(format!("has {} bytes, not {}", contents.len(), stage.packed_byte_length));
    }
    if !format!("{:x}", Sha256::digest(contents)).eq_ignore_ascii_case(&stage.sha256) {
        return Err(format!("does not have the SHA-256 that {MANIFEST} gives it"));
    }
    Ok(())
}
