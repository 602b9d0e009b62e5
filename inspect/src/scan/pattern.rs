//! Searches for bytes.

use crate::error::refuse;
use crate::{Result, printable};
use memchr::memmem::Finder;

/// Each place where a part matches is compared with the whole.
const LONGEST_PATTERN_BYTES: usize = 1024;

/// Bytes to find, of which some may be anything.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub(super) text: String,
    pub(super) encoding: &'static str,
    bytes: Vec<Option<u8>>,
}

impl Pattern {
    /// Pairs of hex digits, with or without spaces. `??` stands for any byte.
    pub fn hex(text: &str) -> Result<Pattern> {
        let mut bytes = Vec::new();
        for word in text.split_whitespace() {
            for pair in word.strip_prefix("0x").unwrap_or(word).as_bytes().chunks(2) {
                let digit = |index| char::from(*pair.get(index)?).to_digit(16);
                bytes.push(match digit(0).zip(digit(1)) {
                    Some((high, low)) => Some((16 * high + low) as u8),
                    None if pair == b"??" => None,
                    None => refuse!("write pairs of hex digits or ??, as in `4d 5a ?? 00`"),
                });
            }
        }
        Pattern::new(text, "hex", bytes)
    }

    /// The text as UTF-8, and as the UTF-16 that Windows programs keep.
    pub fn text(text: &str) -> Result<[Pattern; 2]> {
        let wide = text.encode_utf16().flat_map(u16::to_le_bytes);
        Ok([
            Pattern::new(text, "utf-8", text.bytes().map(Some).collect())?,
            Pattern::new(text, "utf-16le", wide.map(Some).collect())?,
        ])
    }

    fn new(text: &str, encoding: &'static str, bytes: Vec<Option<u8>>) -> Result<Pattern> {
        if bytes.iter().all(Option::is_none) {
            refuse!("give at least one byte to find");
        }
        if bytes.len() > LONGEST_PATTERN_BYTES {
            refuse!("it takes {} bytes, and the limit is {LONGEST_PATTERN_BYTES}", bytes.len());
        }
        Ok(Pattern { text: printable(text), encoding, bytes })
    }

    /// Where each match starts. Matches may overlap.
    pub(super) fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        // The search is for the longest run that has no `??`.
        let (mut start, mut longest) = (0, (0, &[][..]));
        for run in self.bytes.split(Option::is_none) {
            if run.len() > longest.1.len() {
                longest = (start, run);
            }
            start += run.len() + 1;
        }
        let (before, run) = (longest.0, longest.1.iter().flatten().copied().collect::<Vec<_>>());
        let finder = Finder::new(&run).into_owned();
        let mut from = 0;
        let candidates = std::iter::from_fn(move || {
            let at = from + finder.find(bytes.get(from + before..)?)?;
            from = at + 1;
            Some(at)
        });
        candidates.filter(move |&at| {
            let agrees = |(wanted, found): (&Option<u8>, &u8)| wanted.is_none_or(|w| w == *found);
            let found = bytes.get(at..at + self.bytes.len());
            found.is_some_and(|found| self.bytes.iter().zip(found).all(agrees))
        })
    }
}
