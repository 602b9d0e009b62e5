use super::*;
use tilekiln_ir::Target;

#[test]
fn a_stored_version_1_file_opens() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1");
    let tuning = Tuning::read(stored.join(Tuning::FILE)).unwrap();
    let subgroups = |kernel, target| tuning.schedule(kernel, target).subgroups;
    assert_eq!(subgroups("product", "sm_89"), Some(2));
    assert_eq!(subgroups("scale", "gfx1201"), Some(4));
    assert_eq!(subgroups("scale", "spirv-portable"), None);
    assert_eq!(subgroups("product", "gfx1201"), None);
}

#[test]
fn every_candidate_is_read_as_it_is_written() {
    for target in Target::all() {
        for schedule in Schedule::candidates(target) {
            let settings = Tuning::settings(&schedule).into_iter();
            let lines: String = settings.map(|(key, value)| format!("{key} = {value}\n")).collect();
            let text = format!("version = 1\n[schedule.k.{}]\n{lines}", target.name);
            assert_eq!(Tuning::parse("t", &text).unwrap().schedule("k", target.name), schedule);
        }
    }
}

#[test]
fn an_empty_entry_hides_the_one_beneath_it() {
    let parse = |text| Tuning::parse("t", &format!("version = 1\n[schedule.k]\n{text}")).unwrap();
    let tuning =
        parse("sm_80 = {}").or(&parse("sm_80.subgroups = 2\nsm_89.subgroups = 4"), |_| true);
    assert_eq!(["sm_80", "sm_89"].map(|t| tuning.schedule("k", t).subgroups), [None, Some(4)]);
}

fn mistakes(text: &str) -> Vec<String> {
    let outcome = Tuning::parse("t", text).and_then(|tuning| tuning.check_kernels(&["blur"]));
    outcome.unwrap_err().diagnostics().iter().map(ToString::to_string).collect()
}

#[test]
fn mistakes_have_a_place_a_cause_and_a_fix() {
    for (text, cause, fix) in [
        ("[schedules.blur.sm_89]", "t:2:2: unknown key `schedules`", "did you mean `schedule`?"),
        ("[blur.sm_89]", "t:2:2: unknown key `blur`", "`[schedule.KERNEL.TARGET]`"),
        ("[schedule.blru.sm_89]", "t:2:11: unknown kernel `blru`", "did you mean `blur`?"),
        ("[schedule.blur.sm89]", "t:2:16: unknown target `sm89`", "did you mean `sm_89`?"),
        ("[schedule.blur]\nsubgroups = 2", "t:3:1: unknown target", "`[schedule.KERNEL.TARGET]`"),
        ("[schedule.blur]\nsm_89 = 2", "t:3:1: `sm_89` is not a table", "KERNEL.TARGET"),
        ("[[schedule]]", "t:2:3: `schedule` is not a table", "KERNEL.TARGET"),
        ("[schedule.blur.sm_89]\nsubgroup = 2", "t:3:1: unknown key", "did you mean `subgroups`?"),
        ("[schedule.blur.sm_89]\nsubgroups = '2'", "t:3:13: `subgroups` cannot", "one of 1, 2, 4"),
        ("[schedule.blur.sm_89]\nsubgroups = -2", "t:3:13: `subgroups` cannot", "one of 1, 2, 4"),
        ("[schedule.blur.sm_89]\n[schedule.blur.sm_89]", "t:3:16: duplicate key", ""),
    ] {
        let found = mistakes(&format!("version = 1\n{text}"));
        assert!(found[0].starts_with(cause) && found[0].contains(fix), "{text:?} gave {found:?}");
    }
    for (text, expected) in [
        ("", "t:1:1: missing key `version`\n  help: start the file with `version = 1`"),
        ("\u{feff}version = '1'", "t:1:11: the version is not a whole number"),
        ("version = 2\nnew = true", "t:1:11: version 2 is not one that this release reads"),
    ] {
        assert!(mistakes(text)[0].starts_with(expected), "{text:?} gave {:?}", mistakes(text));
    }
}

#[test]
fn one_run_reports_every_mistake() {
    let text = "version = 1\n[schedule.blur]\nsm_1 = {}\nsm_89 = { wraps = 1, subgroups = 0.5 }";
    assert_eq!(mistakes(text).len(), 3);
}
