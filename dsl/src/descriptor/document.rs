//! A TOML file as a tree in which every key and value knows its place.
//!
//! An accessor that finds the wrong thing records an error and gives `None`, so reading goes on.

use crate::context::report;
use crate::suggest;
use std::sync::Arc;
use tilekiln_ir::{Diagnostic, Location};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Records what was found at `place`, and what is allowed.
pub fn refuse_at<T>(
    place: &Location,
    found: impl Into<String>,
    allowed: impl Into<String>,
) -> Option<T> {
    report(Diagnostic::new(found).with_help(allowed).at(place))
}

/// Refuses a name that is not among those `allowed`, and suggests the nearest.
pub fn unknown<T, S: AsRef<str>>(
    place: &Location,
    what: &str,
    name: &str,
    allowed: impl IntoIterator<Item = S>,
) -> Option<T> {
    refuse_at(place, format!("unknown {what} `{name}`"), suggest::choices(name, allowed))
}

/// Refuses digits that were read as `number`, if that is infinity or zero and they are not.
pub fn check_range(written: &str, number: f64, place: &Location) -> Option<()> {
    let mantissa = written.split(['e', 'E']).next().unwrap_or_default();
    if (number == 0.0 || number.is_infinite())
        && mantissa.contains(|digit| ('1'..='9').contains(&digit))
    {
        let found = format!("`{written}` would become {number}");
        return refuse_at(place, found, "no type holds a number of this size");
    }
    Some(())
}

/// Every result, if none failed. Unlike `collect` it visits all, so that each reports its errors.
pub fn every<T>(results: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    results.into_iter().collect::<Vec<_>>().into_iter().collect()
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Where the value starts; for a string, where its first character is.
    pub place: Location,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    Number(f64),
    Truth(bool),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// Where the key is.
    pub place: Location,
    pub node: Node,
}

impl Node {
    pub fn parse(file: &str, text: &str) -> Option<Node> {
        let text = text.replace("\r\n", "\n");
        let reader = Reader::new(file, &text);
        match DeTable::parse(&text) {
            Ok(table) => {
                Some(Node { place: reader.place(0), content: reader.table(table.get_ref())? })
            }
            Err(error) => {
                let offset_bytes = error.span().map_or(0, |span| span.start);
                let mut found =
                    Diagnostic::new(format!("this is not valid TOML: {}", error.message()));
                let line = text.get(..offset_bytes).and_then(|before| before.rsplit('\n').next());
                let is_header = line.is_some_and(|line| line.trim() == "[");
                found.help = suggest::look_alike(&text, offset_bytes).or_else(|| {
                    let help = "each item of a list has double brackets, as in `[[phase]]`";
                    (is_header && error.message().contains("duplicate")).then(|| help.into())
                });
                report(found.at(&reader.place(offset_bytes)))
            }
        }
    }

    /// About how much of its file it takes.
    pub fn size_bytes(&self) -> usize {
        1 + match &self.content {
            Content::Text(text) => text.len(),
            Content::Number(_) | Content::Truth(_) => 1,
            Content::List(items) => items.iter().map(Node::size_bytes).sum(),
            Content::Table(entries) => entries.iter().map(|entry| entry.node.size_bytes()).sum(),
        }
    }

    pub fn wrong<T>(&self, wanted: &str) -> Option<T> {
        let found = match &self.content {
            Content::Text(text) => format!("the string {text:?}"),
            Content::Number(number) => format!("the number {number}"),
            Content::Truth(truth) => format!("`{truth}`"),
            Content::List(_) => "a list".to_owned(),
            Content::Table(_) => "a table".to_owned(),
        };
        refuse_at(&self.place, format!("found {found}"), format!("{wanted} is needed here"))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => self.wrong("a string"),
        }
    }

    pub fn list(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => self.wrong("a list"),
        }
    }

    pub fn table(&self) -> Option<&[Entry]> {
        match &self.content {
            Content::Table(entries) => Some(entries),
            _ => self.wrong("a table"),
        }
    }

    /// The choice that this string names.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Option<T> {
        choose(&self.place, what, self.text()?, choices)
    }

    /// Checks that this is a table with no other keys than `allowed`.
    pub fn with_keys(&self, allowed: &[&str]) -> Option<&Node> {
        let check = |Entry { key, place, .. }: &Entry| match allowed.contains(&key.as_str()) {
            true => Some(()),
            false => unknown(place, "key", key, allowed),
        };
        every(self.table()?.iter().map(check)).map(|_| self)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Table(entries) = &self.content else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Content::Table(entries) = &mut self.content else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
    }

    pub fn required(&self, key: &str) -> Option<&Node> {
        self.table()?;
        let missing = || format!("this table has no `{key}`");
        self.get(key).or_else(|| refuse_at(&self.place, missing(), format!("add `{key} = ...`")))
    }

    /// A truth value that is false if it is left out.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map_or(Some(false), |node| match node.content {
            Content::Truth(truth) => Some(truth),
            _ => node.wrong("`true` or `false`"),
        })
    }

    /// The items of a list that may be left out.
    pub fn items(&self, key: &str) -> &[Node] {
        self.get(key).and_then(Node::list).unwrap_or_default()
    }

    /// The entries of a table that may be left out.
    pub fn entries(&self, key: &str) -> &[Entry] {
        self.get(key).and_then(Node::table).unwrap_or_default()
    }

    /// The `name` of an item.
    pub fn name(&self) -> Option<&str> {
        self.required("name")?.text()
    }
}

pub fn choose<T: Copy>(
    place: &Location,
    what: &str,
    name: &str,
    choices: &[(&str, T)],
) -> Option<T> {
    let found = choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1);
    found.or_else(|| unknown(place, what, name, choices.iter().map(|choice| choice.0)))
}

/// The line and column after `character`.
pub fn advanced([line, column]: [u32; 2], character: char) -> [u32; 2] {
    if character == '\n' { [line + 1, 1] } else { [line, column + 1] }
}

struct Reader<'a> {
    file: Arc<str>,
    text: &'a str,
    /// The line and column of each byte, and of the end.
    positions: Vec<[u32; 2]>,
}

impl<'a> Reader<'a> {
    fn new(file: &str, text: &'a str) -> Self {
        let (mut positions, mut position) = (Vec::new(), [1, 1]);
        for character in text.chars() {
            positions.extend(std::iter::repeat_n(position, character.len_utf8()));
            position = advanced(position, character);
        }
        positions.push(position);
        Reader { file: file.into(), text, positions }
    }

    fn place(&self, offset_bytes: usize) -> Location {
        let [line, column] = self.positions[offset_bytes.min(self.text.len())];
        Location::new(self.file.clone(), line, column)
    }

    fn table(&self, table: &DeTable<'_>) -> Option<Content> {
        let entries = table.iter().map(|(key, value)| {
            let (place, key) = (self.place(key.span().start), key.get_ref().to_string());
            Some(Entry { key, place, node: self.node(value)? })
        });
        every(entries).map(Content::Table)
    }

    fn node(&self, value: &Spanned<DeValue<'_>>) -> Option<Node> {
        let start = value.span().start;
        let mut place = self.place(start);
        let content = match value.get_ref() {
            DeValue::String(text) => {
                let written = self.text.get(start..).unwrap_or_default();
                let quotes = ["\"\"\"\n", "'''\n", "\"\"\"", "'''"];
                let opening = quotes.into_iter().find(|quotes| written.starts_with(quotes));
                place = self.place(start + opening.map_or(1, str::len));
                Some(Content::Text(text.to_string()))
            }
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
                .ok()
                .map(|integer| Content::Number(integer as f64)),
            DeValue::Float(float) => match float.as_str().parse() {
                Ok(number) => check_range(float.as_str(), number, &place)
                    .map(|()| Some(Content::Number(number)))?,
                Err(_) => None,
            },
            DeValue::Boolean(truth) => Some(Content::Truth(*truth)),
            DeValue::Array(items) => {
                Some(Content::List(every(items.iter().map(|i| self.node(i)))?))
            }
            DeValue::Table(table) => Some(self.table(table)?),
            DeValue::Datetime(_) => None,
        };
        let Some(content) = content else {
            let allowed = "allowed: strings, 64-bit numbers, `true`, `false`, lists and tables";
            return refuse_at(&place, "a descriptor cannot hold this value", allowed);
        };
        Some(Node { place, content })
    }
}
