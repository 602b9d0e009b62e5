//! Two kernels' figures in one row.

use super::kernels::{FIGURES, figures, joined};
use super::page::{Page, cell, counted};
use crate::compare::Comparison;
use std::fmt::{self, Display};

impl Comparison<'_> {
    /// A table for each target. If `is_full`, it lists every kernel that we do not have.
    pub fn text(&self, is_full: bool) -> impl Display {
        fmt::from_fn(move |out| {
            let page = &mut Page::new(out, is_full);
            let (mut matched, unmatched): (Vec<_>, Vec<_>) =
                self.rows.iter().partition(|row| row.ours.is_some());
            let all = counted(self.rows.len(), "kernel");
            page.line(format_args!("{all}, of which {} match ours", matched.len()))?;
            matched.sort_by_key(|row| row.target);
            for rows in matched.chunk_by(|a, b| a.target == b.target) {
                let heading = format!("{}: the file's / ours", cell(rows[0].target));
                let rows = rows.iter().map(|row| {
                    let ours = figures(&row.ours.unwrap_or_default());
                    joined(
                        [row.name.to_owned()],
                        figures(&row.theirs).into_iter().zip(ours).map(pair),
                    )
                });
                page.under(heading, |page| page.table::<11>(joined(["name"], FIGURES), rows))?;
            }
            if unmatched.is_empty() {
                return Ok(());
            }
            let rows = unmatched.iter();
            let rows =
                rows.map(|r| [r.name.to_owned(), cell(r.target), cell(r.unmatched.as_ref())]);
            page.under(counted(rows.len(), "kernel") + " without a match", |page| {
                page.long_table(["name", "target", "why"], rows)
            })
        })
    }
}

fn pair(figures: (Option<u64>, Option<u64>)) -> String {
    let one = |figure: Option<u64>| figure.map_or("?".into(), |figure| figure.to_string());
    match figures {
        (None, None) => String::new(),
        (theirs, ours) => format!("{}/{}", one(theirs), one(ours)),
    }
}
