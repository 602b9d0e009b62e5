//! Lines and tables, written as they are made.

use std::fmt::{self, Display, Formatter};

/// A summary shows this many rows of a table.
const SUMMARY_ROWS: usize = 8;
/// A wider cell pushes the rest of its own row aside, and no other.
const WIDEST_COLUMN: usize = 56;

pub struct Page<'a, 'b> {
    pub out: &'a mut Formatter<'b>,
    /// Whether long tables are shown whole.
    pub is_full: bool,
    depth: usize,
}

impl<'a, 'b> Page<'a, 'b> {
    pub fn new(out: &'a mut Formatter<'b>, is_full: bool) -> Self {
        Page { out, is_full, depth: 0 }
    }

    pub fn line(&mut self, text: impl Display) -> fmt::Result {
        writeln!(self.out, "{:1$}{text}", "", 2 * self.depth)
    }

    /// A heading, and `body` indented below it. An empty line comes before the outermost ones.
    pub fn under(
        &mut self,
        heading: impl Display,
        body: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        if self.depth == 0 {
            writeln!(self.out)?;
        }
        self.line(heading)?;
        self.depth += 1;
        let written = body(self);
        self.depth -= 1;
        written
    }

    /// Lines the columns up. A heading that starts with `>` has its column on the right, and a
    /// column of empty cells is left out. The rows are made twice, and never kept.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]> + Clone,
    ) -> fmt::Result {
        let mut widths = [0; N];
        for row in rows.clone() {
            for (width, cell) in widths.iter_mut().zip(&row) {
                *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
            }
        }
        if widths == [0; N] {
            return Ok(());
        }
        let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
        for row in std::iter::once(titles.clone()).chain(rows) {
            let mut line = String::new();
            for column in (0..N).filter(|&column| widths[column] > 0) {
                let (cell, width) = (&row[column], widths[column].max(titles[column].len()));
                line += &match headings[column].starts_with('>') {
                    true => format!("{cell:>width$}  "),
                    false => format!("{cell:width$}  "),
                };
            }
            self.line(line.trim_end())?;
        }
        Ok(())
    }

    /// As [`Page::table`], but a summary has only the first rows.
    pub fn long_table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]> + Clone,
    ) -> fmt::Result {
        let (count, shown) = (rows.len(), self.shown(rows.len(), SUMMARY_ROWS));
        self.table(headings, rows.take(shown))?;
        self.rest(count - shown)
    }

    /// How many of `count` things to show, if a summary has room for `most`.
    pub fn shown(&self, count: usize, most: usize) -> usize {
        if self.is_full || count <= most + 1 { count } else { most }
    }

    /// Says how many things were left out.
    pub fn rest(&mut self, count: usize) -> fmt::Result {
        if count > 0 {
            self.line(format_args!("and {count} more; --all lists them"))
        } else {
            Ok(())
        }
    }
}

pub fn hex(number: impl Into<u64>) -> String {
    format!("{:#x}", number.into())
}

/// A cell that is empty where the file says nothing.
pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// As in `1 kernel` and `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        (_, None) => format!("{count} {noun}s"),
    }
}
