//! A PE file's resources. The tree has three levels: the type, the name and the language.

use super::image::Image;
use crate::Result;
use crate::budget::Budget;
use crate::error::{Within, refuse};
use object::read::pe::{ResourceDirectory, ResourceNameOrId};
use object::{LittleEndian, pe};
use serde::Serialize;
use std::fmt;
use std::ops::Range;

/// The names of the standard types, from 1.
const TYPES: &str = "CURSOR BITMAP ICON MENU DIALOG STRING FONTDIR FONT ACCELERATOR RCDATA \
    MESSAGETABLE GROUP_CURSOR - GROUP_ICON - VERSION DLGINCLUDE - PLUGPLAY VXD ANICURSOR ANIICON \
    HTML MANIFEST";

#[derive(Debug, Serialize)]
pub struct Resource {
    #[serde(rename = "type")]
    pub kind: Key,
    pub name: Key,
    pub language: Key,
    pub address: u32,
    pub offset_bytes: u32,
    pub bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Key {
    Number(u16),
    Name(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Number(number) => number.fmt(f),
            Key::Name(name) => name.fmt(f),
        }
    }
}

impl Resource {
    pub fn type_name(&self) -> String {
        let standard = TYPES.split(' ').zip(1..).find(|&(_, n)| self.kind == Key::Number(n));
        let standard = standard.map(|(name, _)| name).filter(|&name| name != "-");
        standard.map_or_else(|| self.kind.to_string(), str::to_owned)
    }

    pub fn is_data(&self, name: &str) -> bool {
        self.kind == Key::Number(pe::RT_RCDATA) && matches!(&self.name, Key::Name(n) if n == name)
    }
}

/// Where a PE file's headers put its `RCDATA` resource of this name. That may be past the end of
/// a file that is cut short.
pub fn data_resource(file: &[u8], name: &str) -> Result<Option<Range<usize>>> {
    let resources = read(&Image::parse(file)?, &mut Budget::default()).within("the resources")?;
    Ok(resources.iter().find(|resource| resource.is_data(name)).map(|resource| {
        let start = resource.offset_bytes as usize;
        start..start.saturating_add(resource.bytes as usize)
    }))
}

pub(super) fn read(image: &Image, budget: &mut Budget) -> Result<Vec<Resource>> {
    let Some((start, _)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_RESOURCE) else {
        return Ok(Vec::new());
    };
    let bytes = image.from(start)?;
    let tree = ResourceDirectory::new(bytes);
    let room = bytes.len() / size_of::<pe::ImageResourceDirectoryEntry>();
    let mut walk = Walk { image, tree, budget, room, found: Vec::new() };
    walk.table(tree.root()?.entries, &mut Vec::new())?;
    Ok(walk.found)
}

struct Walk<'a> {
    image: &'a Image<'a>,
    tree: ResourceDirectory<'a>,
    budget: &'a mut Budget,
    /// How many more entries the section has room for.
    room: usize,
    found: Vec<Resource>,
}

impl Walk<'_> {
    /// `path` holds the names that lead to this table.
    fn table(
        &mut self,
        entries: &[pe::ImageResourceDirectoryEntry],
        path: &mut Vec<ResourceNameOrId>,
    ) -> Result<()> {
        let Some(room) = self.room.checked_sub(entries.len()) else {
            refuse!("their tables overlap")
        };
        self.room = room;
        for entry in entries {
            path.push(entry.name_or_id());
            let below = entry.data(self.tree)?;
            match (&path[..], below.clone().table(), below.data()) {
                ([_] | [_, _], Some(table), _) => self.table(table.entries, path)?,
                ([kind, name, language], _, Some(data)) => {
                    let address = data.offset_to_data.get(LittleEndian);
                    let bytes = data.size.get(LittleEndian);
                    let resource = Resource {
                        kind: self.key(kind)?,
                        name: self.key(name)?,
                        language: self.key(language)?,
                        offset_bytes: if bytes == 0 { 0 } else { self.image.place(address)?.0 },
                        address,
                        bytes,
                    };
                    self.budget.push(&mut self.found, resource)?;
                }
                _ => refuse!("their tree does not have three levels"),
            }
            path.pop();
        }
        Ok(())
    }

    fn key(&mut self, key: &ResourceNameOrId) -> Result<Key> {
        Ok(match key {
            &ResourceNameOrId::Id(number) => Key::Number(number),
            ResourceNameOrId::Name(name) => {
                Key::Name(self.budget.name(name.to_string_lossy(self.tree)?)?)
            }
        })
    }
}
