//! The `WEIGHTS_HT` resource of a user's own library, which is read as data and never run.

use super::records::RECORDS;
use super::stored::{Fault, Stored, check_count, check_size, cut_short, find};
use tilekiln_inspect::weights::{RESOURCE, Resource};

pub(super) const MAGIC: &[u8] = b"MZ";

/// Finds the records in a file that starts with [`MAGIC`].
pub(super) fn read(bytes: Vec<u8>) -> Result<Stored, Fault> {
    let place = tilekiln_inspect::data_resource(&bytes, RESOURCE)
        .map_err(|error| format!("is not a whole Windows library: {error}"))?
        .ok_or_else(|| {
            format!("has no resource {RESOURCE}; the weights are in nvngx_dlssnr.dll")
        })?;
    // A file that is cut short is read as far as it goes, so that the error can name a record.
    let resource = bytes.get(place.start..place.end.min(bytes.len())).and_then(Resource::open);
    let mut resource = resource.ok_or_else(|| cut_short(&RECORDS[0].name))?;
    let mut entries = Vec::new();
    while resource.end() < place.len() && entries.len() <= RECORDS.len() {
        let expected = RECORDS.get(entries.len()).map_or("after the last", |record| &record.name);
        let name = resource.name().ok_or_else(|| cut_short(expected))?;
        entries.push((name, resource.contents(name).map_err(|error| error.to_string())?));
    }
    let mut starts = Vec::new();
    for record in RECORDS.iter() {
        let (_, contents) = find(record, &entries, |entry| entry.0)?;
        check_size(record, contents.len() as u64)?;
        starts.push(place.start + contents.start);
    }
    check_count(entries.len() as u64)?;
    Ok(Stored { bytes, starts })
}
