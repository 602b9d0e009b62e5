//! Puts schedules into a tuning file, and keeps its other entries and people's comments.

use anyhow::{Context, Result, ensure};
use std::io;
use std::path::Path;
use tilekiln_driver::Tuning;
use tilekiln_ir::Schedule;
use tilekiln_ir::input;
use tilekiln_system::files;
use toml_edit::{Decor, DocumentMut, Item, RawString, Table, Value};

/// Starts the one comment of an entry that belongs to `tune`.
const NOTE: &str = "# tilekiln tune: ";

pub struct Choice<'a> {
    pub kernel: &'a str,
    pub target: &'a str,
    pub schedule: &'a Schedule,
    /// How it was found.
    pub note: String,
}

/// Says whether the file changed. It is read anew, since a search leaves time to edit it.
pub fn update(path: &Path, choices: &[Choice]) -> Result<bool> {
    let old = match input::read(path, input::LARGEST_TOML_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            format!("version = {}\n", Tuning::VERSION)
        }
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
            input::text(&path.to_string_lossy(), &bytes)?.to_owned()
        }
    };
    let new = edited(&path.to_string_lossy(), &old, choices)?;
    if choices.is_empty() || new == old {
        return Ok(false);
    }
    // A link stays a link.
    files::write(path.canonicalize().unwrap_or_else(|_| path.into()), new.as_bytes())?;
    Ok(true)
}

fn edited(name: &str, old: &str, choices: &[Choice]) -> Result<String> {
    Tuning::parse(name, old)?;
    let mut document: DocumentMut = old.trim_start_matches('\u{feff}').parse()?;
    for choice in choices {
        let path = ["schedule", choice.kernel, choice.target];
        set(path.into_iter().try_fold(document.as_table_mut(), section)?, choice)?;
    }
    let new = document.to_string();
    let new =
        if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
    let read = Tuning::parse(name, &new)?;
    let holds = |one: &Choice| read.schedule(one.kernel, one.target) == *one.schedule;
    ensure!(
        choices.iter().all(holds),
        "internal error: {name} would not hold the chosen schedules"
    );
    Ok(new)
}

/// The table under `key`, as one that has a header of its own and so can hold comments.
fn section<'t>(parent: &'t mut Table, key: &str) -> Result<&'t mut Table> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    parent.entry(key).or_insert(Item::Table(implicit));
    let (mut key, item) = parent.get_key_value_mut(key).context("a table is missing")?;
    if let Item::Value(Value::InlineTable(inline)) = item {
        let above = format!("\n{}{}", comments(key.leaf_decor()), comments(inline.decor()));
        let mut table = std::mem::take(inline).into_table();
        table.decor_mut().set_prefix(above);
        key.leaf_decor_mut().clear();
        *item = Item::Table(table);
    }
    let table = item.as_table_mut().context("a schedule is not a table")?;
    table.set_dotted(false);
    Ok(table)
}

fn set(entry: &mut Table, choice: &Choice) -> Result<()> {
    let settings = Tuning::settings(choice.schedule);
    let above = entry.decor().prefix().and_then(RawString::as_str).unwrap_or("\n");
    let kept = above.split_inclusive('\n').filter(|line| !line.trim_start().starts_with(NOTE));
    let mut above: String = kept.filter(|line| line.ends_with('\n')).collect();
    let keys: Vec<_> = entry.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys.iter().filter(|key| settings.iter().all(|(wanted, _)| wanted != *key)) {
        // A comment outlives its key.
        if let Some((key, Item::Value(value))) = entry.remove_entry(key) {
            above += &(comments(key.leaf_decor()) + &comments(value.decor()));
        }
    }
    for (key, text) in settings {
        let mut value: Value = text.parse()?;
        if let Some(old) = entry.get(&key).and_then(Item::as_value) {
            *value.decor_mut() = old.decor().clone();
        }
        *entry.entry(&key).or_insert(Item::None) = Item::Value(value);
    }
    entry.set_implicit(false);
    let note = choice.note.replace(char::is_control, " ");
    entry.decor_mut().set_prefix(format!("{above}{NOTE}{}\n", note.trim_end()));
    Ok(())
}

/// The comments before and after a key or a value, each on a line.
fn comments(decor: &Decor) -> String {
    let texts =
        [decor.prefix(), decor.suffix()].into_iter().flatten().filter_map(RawString::as_str);
    let lines = texts.flat_map(str::lines).map(str::trim).filter(|line| line.starts_with('#'));
    lines.map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `old`, with this schedule for `k` on sm_89.
    fn with(old: &str, subgroups: Option<u32>) -> String {
        let mut schedule = Schedule::default();
        schedule.subgroups = subgroups;
        let choice =
            Choice { kernel: "k", target: "sm_89", schedule: &schedule, note: "new".into() };
        edited("t", old, &[choice]).unwrap()
    }

    #[test]
    fn only_the_value_and_the_note_change() {
        let old = "# Top\nversion = 1\n\n# Mine\n# tilekiln tune: old\n[schedule.k.sm_89] # Ada\n\
                   # Above\nsubgroups  = 2 # Beside\n\n[schedule.j]\nsm_89 = { subgroups = 2 }\n# End\n";
        let new = old.replace("tune: old", "tune: new").replace("= 2 # Beside", "= 4 # Beside");
        assert_eq!(with(old, Some(4)), new);
        assert_eq!(with(&new, Some(4)), new);
        assert_eq!(with(&old.replace('\n', "\r\n"), Some(4)), new.replace('\n', "\r\n"));
    }

    #[test]
    fn every_spelling_of_an_entry_keeps_its_comments_and_its_neighbours() {
        for old in [
            "# A\n[schedule.k.sm_89]\nsubgroups = 2 # B\n[schedule.k.sm_80]\nsubgroups = 8 # C",
            "[schedule.k]\n# A\nsm_89 = { subgroups = 2 } # B\nsm_80 = { subgroups = 8 } # C",
            "[schedule.k]\n# A\nsm_89.subgroups = 2 # B\nsm_80.subgroups = 8 # C",
            "[schedule]\n# A\nk = { sm_89.subgroups = 2, sm_80 = { subgroups = 8 } } # B\n# C",
            "# A\nschedule.k.sm_89.subgroups = 2 # B\nschedule.k.sm_80.subgroups = 8 # C",
            "# A\nschedule = { k = { sm_80 = { subgroups = 8 } } } # B\n# C",
        ] {
            for subgroups in [None, Some(4)] {
                let new = with(&format!("version = 1\n{old}"), subgroups);
                let read =
                    |target| Tuning::parse("t", &new).unwrap().schedule("k", target).subgroups;
                assert_eq!([read("sm_89"), read("sm_80")], [subgroups, Some(8)], "{new}");
                let once = |comment| new.matches(comment).count() == 1;
                assert!(["# A", "# B", "# C", NOTE].into_iter().all(once), "{old}\ngave\n{new}");
            }
        }
    }
}
