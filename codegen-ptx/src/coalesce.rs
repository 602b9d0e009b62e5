//! Removes the moves to and from arrays' registers, where one register can serve for both sides.
//!
//! An array's register is a *variable*. Any other is written in one place, before all its reads.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The lines that name a register.
#[derive(Default)]
struct Mentions {
    writes: Vec<usize>,
    reads: Vec<usize>,
}

struct Listing<'t> {
    mentions: HashMap<&'t str, Mentions>,
    /// The first and last line of each loop.
    loops: Vec<[usize; 2]>,
    /// The labels and branches.
    breaks: Vec<usize>,
}

/// Where a line names registers of 16 or 32 bits.
fn registers(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices('%').filter_map(|(start, _)| {
        let digits = line[start + 2..].bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0 && line.as_bytes()[start + 1] != b'p').then_some(start..start + 2 + digits)
    })
}

/// The length of the part of a line that names what it writes.
fn written_length(line: &str) -> usize {
    let end = line.find([',', '{', '[']).unwrap_or(0);
    if line[end..].starts_with('{') { line.find('}').unwrap_or(end) } else { end }
}

/// The destination and source of a move between registers.
fn as_move(line: &str) -> Option<(&str, &str)> {
    let (_, operands) = line.trim_start().strip_prefix("mov.")?.split_once(' ')?;
    let (to, from) = operands.strip_suffix(';')?.split_once(", ")?;
    let is_register = |name: &str| registers(name).next() == Some(0..name.len());
    (is_register(to) && is_register(from)).then_some((to, from))
}

fn any_between(lines: &[usize], after: usize, before: usize) -> bool {
    lines.iter().any(|&line| after < line && line < before)
}

impl<'t> Listing<'t> {
    fn new(lines: &[&'t str]) -> Self {
        let (mut mentions, mut labels) = (HashMap::<_, Mentions>::new(), HashMap::new());
        let (mut loops, mut breaks) = (Vec::new(), Vec::new());
        for (number, line) in lines.iter().enumerate() {
            if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, number);
                breaks.push(number);
            } else if let Some((_, label)) = line.split_once("bra.uni ") {
                loops.extend(labels.get(label.trim_end_matches(';')).map(|&start| [start, number]));
                breaks.push(number);
            }
            let written = written_length(line);
            for range in registers(line) {
                let Mentions { writes, reads } = mentions.entry(&line[range.clone()]).or_default();
                if range.start < written { writes } else { reads }.push(number);
            }
        }
        Listing { mentions, loops, breaks }
    }

    /// Whether `variable` is not written from line `from` on, while `temporary` is needed.
    fn outlasts(&self, variable: &str, temporary: &str, from: usize) -> bool {
        let last = self.mentions[temporary].reads.iter().copied().max().unwrap_or(from);
        let around = self.loops.iter().filter(|[start, _]| from < *start && *start < last);
        let end = around.map(|[_, end]| *end).fold(last, usize::max);
        !any_between(&self.mentions[variable].writes, from, end)
    }

    /// Whether `variable` can be written where `temporary` is, ahead of the move in line `at`.
    fn can_write_early(&self, variable: &str, temporary: &str, at: usize) -> bool {
        let Some(&first) = self.mentions[temporary].writes.first() else { return false };
        let Mentions { writes, reads } = &self.mentions[variable];
        let is_untouched = [reads, &self.breaks].iter().all(|lines| !any_between(lines, first, at));
        is_untouched && !writes.iter().any(|line| (first..at).contains(line))
    }

    /// Drops the move in line `at`, and gives `variable` the other mentions of `temporary`.
    fn merge(&mut self, variable: &str, temporary: &str, at: usize) {
        let more = self.mentions.remove(temporary).unwrap_or_default();
        let Some(own) = self.mentions.get_mut(variable) else { return };
        for (lines, more) in [(&mut own.reads, more.reads), (&mut own.writes, more.writes)] {
            lines.extend(more);
            lines.retain(|&line| line != at);
        }
    }
}

/// `text` with fewer moves. `fixed` are the registers, other than variables, that loops change.
pub fn coalesce(text: &str, variables: &HashSet<String>, fixed: &HashSet<String>) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let moves: Vec<_> =
        lines.iter().enumerate().filter_map(|(at, line)| Some((at, as_move(line)?))).collect();
    if moves.is_empty() {
        return text.to_owned();
    }
    let (mut listing, mut renamed, mut dropped) =
        (Listing::new(&lines), HashMap::new(), vec![false; lines.len()]);
    for is_get in [true, false] {
        for &(at, (to, from)) in &moves {
            let (variable, temporary) = if is_get { (from, to) } else { (to, from) };
            let is_taken = [variables, fixed].iter().any(|names| names.contains(temporary));
            if variables.contains(variable)
                && !is_taken
                && !renamed.contains_key(temporary)
                && (is_get || listing.can_write_early(variable, temporary, at))
                && listing.outlasts(variable, temporary, at)
            {
                listing.merge(variable, temporary, at);
                renamed.insert(temporary, variable);
                dropped[at] = true;
            }
        }
    }
    let mut shorter = String::with_capacity(text.len());
    for (line, _) in lines.iter().zip(dropped).filter(|(_, dropped)| !dropped) {
        let mut done = 0;
        for range in registers(line) {
            let name = &line[range.clone()];
            shorter.extend([&line[done..range.start], renamed.get(name).unwrap_or(&name)]);
            done = range.end;
        }
        shorter.extend([&line[done..], "\n"]);
    }
    shorter
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that are left of these, where `%r0` is the variable.
    fn left(lines: &[&str]) -> Vec<String> {
        let variables = HashSet::from(["%r0".to_owned()]);
        coalesce(&lines.join("\n"), &variables, &HashSet::new()).lines().map(Into::into).collect()
    }

    #[test]
    fn an_update_happens_in_place() {
        let lines = ["mov.b32 %r1, %r0;", "add.s32 %r2, %r1, 1;", "mov.b32 %r0, %r2;"];
        assert_eq!(left(&lines), ["add.s32 %r0, %r0, 1;"]);
    }

    #[test]
    fn an_old_value_that_is_still_needed_keeps_its_copy() {
        let store = "st.shared.v2.u32 [%r3], {%r1, %r1};";
        let lines = ["mov.b32 %r1, %r0;", "mov.b32 %r0, 5;", store];
        assert_eq!(left(&lines), lines);
        let lines =
            ["mov.b32 %r1, %r0;", "$loop1:", store, "mov.b32 %r0, 5;", "@%p0 bra.uni $loop1;"];
        assert_eq!(left(&lines), lines);
    }

    #[test]
    fn a_variable_is_not_written_before_its_last_read() {
        let lines = ["add.s32 %r2, %r0, 1;", "st.shared.u32 [%r3], %r0;", "mov.b32 %r0, %r2;"];
        assert_eq!(left(&lines), lines);
    }
}
