//! What can be said of any bytes. Matches and strings are found again each time that they are
//! listed, so that a list of any length needs no memory.

mod pattern;
mod statistics;
mod strings;

pub use pattern::Pattern;

use serde::{Serialize, Serializer};
pub(crate) use statistics::{Entropy, Histogram};
pub(crate) use strings::Strings;

/// What to look for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Bytes or text to find.
    pub patterns: Vec<Pattern>,
    /// Whether to count each value.
    pub histogram: bool,
    /// Whether to measure the entropy.
    pub entropy: bool,
    /// The fewest characters of a string, if strings are wanted.
    pub strings: Option<usize>,
    /// The most matches of each pattern, and the most strings, to list.
    pub limit: Option<usize>,
}

impl Request {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && !self.histogram && !self.entropy && self.strings.is_none()
    }

    /// Looks at `bytes`, which lie at `offset` in their file. Offsets are the file's.
    pub fn scan<'a>(&'a self, bytes: &'a [u8], offset: u64) -> Scan<'a> {
        let window = Window { bytes, offset, limit: self.limit.unwrap_or(usize::MAX) };
        Scan {
            searches: self.patterns.iter().map(|pattern| Search::new(pattern, window)).collect(),
            histogram: self.histogram.then(|| Histogram::of(bytes)),
            entropy: self.entropy.then(|| Entropy::of(bytes, offset)),
            strings: self.strings.map(|shortest| Strings { window, shortest }),
        }
    }
}

/// The answers to a [`Request`].
#[derive(Serialize)]
pub struct Scan<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) searches: Vec<Search<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) histogram: Option<Histogram>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) entropy: Option<Entropy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) strings: Option<Strings<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
    pub limit: usize,
}

#[derive(Serialize)]
pub(crate) struct Search<'a> {
    pub pattern: &'a str,
    pub encoding: &'static str,
    /// Of all matches, listed or not.
    pub count: usize,
    #[serde(rename = "offsets_bytes")]
    pub matches: Matches<'a>,
}

impl<'a> Search<'a> {
    fn new(pattern: &'a Pattern, window: Window<'a>) -> Search<'a> {
        let count = pattern.find(window.bytes).count();
        let matches =
            Matches { pattern, window: Window { limit: window.limit.min(count), ..window } };
        Search { pattern: &pattern.text, encoding: pattern.encoding, count, matches }
    }
}

pub(crate) struct Matches<'a> {
    pattern: &'a Pattern,
    window: Window<'a>,
}

impl Matches<'_> {
    /// The offset of each match in the file, and the bytes from there on.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let Window { bytes, offset, limit } = self.window;
        self.pattern.find(bytes).take(limit).map(move |at| (offset + at as u64, &bytes[at..]))
    }
}

impl Serialize for Matches<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|(offset, _)| offset))
    }
}
