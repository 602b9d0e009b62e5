//! Matches, counts and strings.

use super::kernels::joined;
use super::page::{Page, counted, hex};
use crate::scan::{Entropy, Histogram, Scan, Search};
use std::fmt::{self, Display};

/// How much is shown of what lies at a match.
const CONTEXT_BYTES: usize = 16;

impl Display for Scan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let page = &mut Page::new(out, true);
        self.searches.iter().try_for_each(|each| search(page, each))?;
        self.histogram.iter().try_for_each(|counts| histogram(page, counts))?;
        self.entropy.iter().try_for_each(|bits| entropy(page, bits))?;
        let Some(strings) = &self.strings else { return Ok(()) };
        page.under(format_args!("strings of {} or more characters", strings.shortest), |page| {
            strings.iter().try_for_each(|s| {
                page.line(format_args!("{:#010x}  {:8}  {}", s.offset_bytes, s.encoding, s.text))
            })
        })
    }
}

fn search(page: &mut Page, search: &Search) -> fmt::Result {
    let Search { pattern, encoding, count, matches } = search;
    page.under(format_args!("`{pattern}` as {encoding}: {}", counted(*count, "place")), |page| {
        matches.iter().try_for_each(|(offset, rest)| {
            let bytes = &rest[..rest.len().min(CONTEXT_BYTES)];
            let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
            let letter = |&byte| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' };
            let letters: String = bytes.iter().map(letter).collect();
            page.line(format_args!("{offset:#010x}  {digits:0$} {letters}", 3 * CONTEXT_BYTES))
        })
    })
}

fn histogram(page: &mut Page, Histogram(counts): &Histogram) -> fmt::Result {
    let rows = counts.chunks(8).zip((0..).step_by(8)).map(|(counts, first): (_, u32)| {
        joined([format!("{first:02x}")], counts.iter().map(u64::to_string))
    });
    let headings = ["byte", ">+0", ">+1", ">+2", ">+3", ">+4", ">+5", ">+6", ">+7"];
    page.under("histogram", |page| page.table(headings, rows))
}

fn entropy(page: &mut Page, entropy: &Entropy) -> fmt::Result {
    let rows = entropy.parts.iter().filter(|_| entropy.parts.len() > 1).map(|part| {
        let (bits, bar) = (part.bits_per_byte, (4.0 * part.bits_per_byte).round() as usize);
        [hex(part.offset_bytes), part.bytes.to_string(), format!("{bits:.3}"), "#".repeat(bar)]
    });
    page.under(format_args!("entropy: {:.3} bits per byte", entropy.bits_per_byte), |page| {
        page.table([">offset", ">bytes", ">bits", ""], rows)
    })
}
