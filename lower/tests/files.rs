//! File tests. Each `passes/PASS/NAME.placed` is a small kernel that goes through that one pass.
//!
//! | Comment in the file | Meaning |
//! |---|---|
//! | `// check: TEXT` | A line of the output holds `TEXT`, below those of the checks before it |
//! | `// not: TEXT` | No line holds `TEXT`, between those of the checks around it |
//! | `// from: PASS` | The passes from that one on run first, to save writing what they would |
//! | `// error: TEXT` | The file is refused, with `TEXT` in the message |
//!
//! The output must verify, and parse back to itself. In `to_lanes` it is lane IR, and in `verify`
//! no pass runs. A failure prints the whole output.

use std::fs;
use std::path::{Path, PathBuf};
use tilekiln_ir::{Diagnostic, lane, placed};
use tilekiln_lower::passes;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn directives(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once("// ")?.1.split_once(": "))
}

fn directive<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    directives(text).find(|&(word, _)| word == wanted).map(|(_, rest)| rest)
}

fn output(step: &str, text: &str) -> Result<String, Diagnostic> {
    let mut kernel = placed::parse(text)?;
    let first = directive(text, "from").unwrap_or(step);
    assert!(
        first == step || passes::all().any(|pass| pass.name == first),
        "there is no pass `{first}`"
    );
    for pass in passes::all().skip_while(|pass| pass.name != first) {
        (pass.run)(&mut kernel)?;
        placed::verify(&kernel)?;
        if pass.name == step {
            break;
        }
    }
    if step == "to_lanes" {
        let function = tilekiln_lower::to_lanes(&kernel)?;
        return lane::verify(&function).map(|()| function.to_string());
    }
    let printed = kernel.to_string();
    assert_eq!(placed::parse(&printed)?.to_string(), printed);
    Ok(printed)
}

fn check(step: &str, text: &str) -> Result<(), String> {
    let output = match (output(step, text), directive(text, "error")) {
        (Err(error), Some(wanted)) if error.message.contains(wanted) => return Ok(()),
        (Err(error), _) => return Err(error.to_string()),
        (Ok(output), Some(wanted)) => {
            return Err(format!("expected the error `{wanted}`, but got\n{output}"));
        }
        (Ok(output), None) => output,
    };
    directive(text, "check").ok_or("the file checks nothing")?;
    let (mut lines, mut unwanted) = (output.lines(), Vec::new());
    let mut pass_until = |wanted: Option<&str>, unwanted: &[&str]| {
        for line in lines.by_ref() {
            if wanted.is_some_and(|wanted| line.contains(wanted)) {
                return Ok(());
            } else if let Some(found) = unwanted.iter().find(|&it| line.contains(it)) {
                return Err(format!("`{found}` is in `{}`, of\n{output}", line.trim()));
            }
        }
        wanted.map_or(Ok(()), |wanted| {
            Err(format!("`{wanted}` is missing, or too early, in\n{output}"))
        })
    };
    for (word, rest) in directives(text) {
        match word {
            "check" => pass_until(Some(rest), &std::mem::take(&mut unwanted))?,
            "not" => unwanted.push(rest),
            _ => {}
        }
    }
    pass_until(None, &unwanted)
}

#[test]
fn each_pass_gives_what_its_files_say() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let steps: Vec<&str> =
        passes::all().map(|pass| pass.name).chain(["to_lanes", "verify"]).collect();
    for folder in files_in(&root) {
        assert!(
            steps.iter().any(|step| folder.ends_with(step)),
            "{} is named for no pass",
            folder.display()
        );
    }
    let mut failures = Vec::new();
    for step in steps {
        for path in files_in(&root.join(step)) {
            let failure = check(step, &fs::read_to_string(&path).unwrap()).err();
            failures.extend(failure.map(|failure| format!("{}: {failure}", path.display())));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
