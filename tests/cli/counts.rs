//! Pins what each built-in kernel executes in `fast`, so that it can only improve.
//!
//! `TILEKILN_COUNTS=lower cargo test --test cli counts` rewrites `counts.toml`, unless a figure has
//! risen. `TILEKILN_COUNTS=raise` takes those too.

use super::{ROOT, finish, tilekiln};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const VERSION: u32 = 1;
const FIGURES: [&str; 4] = ["matrix", "others", "global_bytes", "shared_bytes"];
/// Each target, and the percentage by which its other instructions may stray from their pin. On AMD
/// they depend on LLVM's patch level.
const TARGETS: [(&str, u64); 2] = [("gfx1201", 2), ("sm_89", 0)];

/// One target's [`FIGURES`], by kernel.
type Counts = BTreeMap<String, [u64; FIGURES.len()]>;

#[derive(Deserialize, Serialize)]
struct Table {
    version: u32,
    #[serde(flatten)]
    targets: BTreeMap<String, Counts>,
}

fn measure(target: &str) -> Counts {
    let mut stats = tilekiln(&format!("stats --json --target {target}"));
    if target.starts_with("sm_") {
        // `ptxas` would take most of the time.
        stats.env("PATH", "");
    }
    let reports: Vec<Value> = serde_json::from_str(&finish(&mut stats, 0).0).unwrap();
    let figures = |report: &Value| {
        let (executed, workgroups) = (&report["per_workgroup"], &report["workgroups"]);
        let total = |mean: &Value| (mean.as_f64().unwrap() * workgroups.as_f64().unwrap()).round();
        let all: f64 = executed["instructions"].as_object().unwrap().values().map(total).sum();
        let matrix = total(&executed["instructions"]["matrix"]);
        let moved =
            total(&executed["global_read_bytes"]) + total(&executed["global_written_bytes"]);
        [matrix, all - matrix, moved, report["shared_bytes"].as_f64().unwrap()].map(|n| n as u64)
    };
    reports.iter().map(|it| (it["kernel"].as_str().unwrap().into(), figures(it))).collect()
}

#[derive(Default)]
struct Changes {
    worse: Vec<String>,
    /// Lower figures, and kernels that have come or gone.
    harmless: Vec<String>,
}

impl Changes {
    /// Notes how `found` differs from `pinned`, and gives it with no pin raised within the margin.
    fn note(
        &mut self,
        (target, margin): (&str, u64),
        pinned: &Counts,
        mut found: Counts,
    ) -> Counts {
        let gone = pinned.keys().filter(|kernel| !found.contains_key(*kernel));
        self.harmless.extend(gone.map(|kernel| format!("{kernel} on {target} is gone")));
        for (kernel, figures) in &mut found {
            let Some(pins) = pinned.get(kernel) else {
                self.harmless.push(format!("{kernel} on {target} has no pin"));
                continue;
            };
            for ((name, &pin), figure) in FIGURES.into_iter().zip(pins).zip(figures) {
                let slack = if name == "others" { pin * margin / 100 } else { 0 };
                if figure.abs_diff(pin) <= slack {
                    *figure = pin.min(*figure);
                } else {
                    let list = if *figure > pin { &mut self.worse } else { &mut self.harmless };
                    list.push(format!("{kernel} on {target}: {name} went from {pin} to {figure}"));
                }
            }
        }
        found
    }
}

#[test]
fn no_kernel_executes_more_than_is_pinned() {
    let mode = std::env::var("TILEKILN_COUNTS").unwrap_or_default();
    assert!(["", "lower", "raise"].contains(&&*mode), "TILEKILN_COUNTS is `lower` or `raise`");
    let path = format!("{ROOT}/tests/cli/counts.toml");
    let mut table: Table = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    assert_eq!(table.version, VERSION, "the version of {path}");

    let mut changes = Changes::default();
    for target in TARGETS {
        let pins = table.targets.entry(target.0.into()).or_default();
        *pins = changes.note(target, pins, measure(target.0));
    }
    let [worse, harmless] = [changes.worse, changes.harmless].map(|lines| lines.join("\n"));
    let accept = |mode| format!("run `TILEKILN_COUNTS={mode} cargo test --test cli counts`");
    assert!(worse.is_empty() || mode == "raise", "{worse}\nIf it is worth it, {}", accept("raise"));
    if mode.is_empty() {
        return assert!(harmless.is_empty(), "{harmless}\nTo keep this, {}", accept("lower"));
    }
    let head = "# Written by counts.rs. Each line has a launch of the kernel's first test case:";
    let text = format!("{head}\n# {}.\n{}", FIGURES.join(", "), toml::to_string(&table).unwrap());
    let partial = format!("{path}.partial");
    std::fs::write(&partial, text).and_then(|()| std::fs::rename(&partial, &path)).unwrap();
}

#[test]
fn a_rise_is_told_from_a_fall_and_the_margin_raises_no_pin() {
    let counts = |rows: [(&str, _); 3]| Counts::from(rows.map(|(name, row)| (name.into(), row)));
    let pinned = counts([("a", [100; 4]), ("b", [100; 4]), ("old", [1; 4])]);
    let found = counts([("a", [101, 102, 100, 99]), ("b", [100, 103, 100, 100]), ("new", [1; 4])]);
    let mut changes = Changes::default();
    assert_eq!(changes.note(("t", 2), &pinned, found)["a"], [101, 100, 100, 99]);
    let worse = ["a on t: matrix went from 100 to 101", "b on t: others went from 100 to 103"];
    assert_eq!(changes.worse, worse);
    let fall = "a on t: shared_bytes went from 100 to 99";
    assert_eq!(changes.harmless, ["old on t is gone", fall, "new on t has no pin"]);
}
