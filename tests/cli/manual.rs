//! The examples of the manual and of `--help` work, and the manual's links lead somewhere.

use super::{ROOT, finish, folder, text, within};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Whether an example takes minutes, a GPU, or a file that only a user has. Its arguments are then
/// only parsed; other tests run its command at a small size.
fn is_out_of_reach(line: &str) -> bool {
    let tunes_in_earnest = line.starts_with("tune ") && !line.contains("--dry-run");
    tunes_in_earnest || ["nr ", "verify --device", ".dll"].iter().any(|words| line.contains(words))
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_ours = |path: &PathBuf| {
        !path.ends_with("target") && !path.file_name().unwrap().to_string_lossy().starts_with('.')
    };
    let inside = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    let found = paths.filter(is_ours).flat_map(inside);
    found.filter(|path| path.extension().is_some_and(|end| end == extension)).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let page = read(page);
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into()))
        .collect()
}

/// Without indentation, blank lines, the marks of doc comments or a doctest's hidden lines.
fn plain(code: &str) -> String {
    let lines = code.lines().map(|line| line.trim().trim_start_matches(['/', '!']).trim());
    lines.filter(|line| !line.is_empty() && !line.starts_with("# ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn all_rust_in_the_manual_is_code_that_the_tests_build() {
    let sources: Vec<_> =
        files(ROOT.as_ref(), "rs").iter().map(|file| plain(&read(file))).collect();
    let mut count = 0;
    for page in files(ROOT.as_ref(), "md") {
        for block in blocks(&page, "rust") {
            let wanted = plain(&block);
            assert!(sources.iter().any(|source| source.contains(&wanted)), "{page:?}:\n{block}");
            count += 1;
        }
    }
    assert!(count >= 15, "{count}");
    let shown = blocks("docs/tutorial.md", "toml");
    let own =
        ["tilekiln", "leaky_layer"].map(|name| read(format!("examples/my-kernels/{name}.toml")));
    assert_eq!(shown[1..], own);
}

/// A folder with the files that the examples name.
fn workplace() -> TempDir {
    let (layer, new) =
        (blocks("docs/descriptors.md", "toml"), read("commands/cli/schema/new.toml"));
    let folder = folder(&[("feed_forward.toml", &layer[0]), ("my_layer.toml", &new)]);
    fs::write(folder.path().join("upscale.toml"), &blocks("docs/plans.md", "toml")[2]).unwrap();
    let inputs = blocks("docs/cli.md", "sh").into_iter().find(|block| block.starts_with("python3"));
    let script = inputs.unwrap().split_once("\ntilekiln").unwrap().0.to_owned();
    finish(Command::new("sh").args(["-c", &script]).current_dir(&folder), 0);
    folder
}

/// Runs each line of `text` that calls the program and is no usage line, and counts them.
fn run_examples(text: &str, folder: &TempDir) -> usize {
    let lines = text.lines().filter_map(|line| line.trim().strip_prefix("tilekiln "));
    let lines =
        lines.filter(|line| !line.contains('<')).map(|line| line.split("  ").next().unwrap());
    let run = |line: &str| {
        let is_long = std::env::var_os("TILEKILN_LONG").is_some();
        let line =
            line.replace("--target all", if is_long { "--target all" } else { "--target sm_89" });
        finish(within(folder, &line).args(is_out_of_reach(&line).then_some("--help")), 0);
    };
    lines.map(run).count()
}

#[test]
fn the_commands_in_the_manual_succeed() {
    let (folder, mut pages) = (workplace(), files(&Path::new(ROOT).join("docs"), "md"));
    pages.push("README.md".into());
    let scripts = pages.iter().flat_map(|page| blocks(page, "sh"));
    let count: usize = scripts.map(|script| run_examples(&script, &folder)).sum();
    assert!(count >= 15, "{count}");
}

#[test]
fn the_layers_page_names_each_layer_and_its_example_runs() {
    let page = read("docs/layers.md");
    for line in text("kernels --nn").lines().filter_map(|line| line.strip_prefix("nn/")) {
        assert!(page.contains(&format!("`{}`", line.split(' ').next().unwrap())), "{line}");
    }
    let folder = folder(&[("gate.toml", &blocks("docs/layers.md", "toml")[0])]);
    finish(&mut within(&folder, "verify gate.toml --device cpu"), 0);
}

#[test]
fn every_command_has_examples_that_succeed() {
    let (folder, help) = (workplace(), text("--help"));
    assert!(run_examples(&help, &folder) > 0);
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for command in listed.filter_map(|line| line.split_whitespace().next()).filter(|&c| c != "help")
    {
        if command == "new" {
            fs::remove_file(folder.path().join("my.toml")).unwrap();
        }
        let examples = text(&format!("{command} --help"));
        assert!(run_examples(&examples, &folder) > 0, "{command} has no example");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let script = text("completions bash")
        + r#"complete_line() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _tilekiln tilekiln "${!#}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
             complete_line tilekiln ve; complete_line tilekiln emit --sta; complete_line tilekiln emit --stage l
             complete_line tilekiln build --target sm_89; complete_line tilekiln run --device vu"#;
    let folder = folder(&[("try.sh", &script)]);
    let (out, _) = finish(Command::new("bash").arg(folder.path().join("try.sh")), 0);
    assert_eq!(out, "verify\n--stage\nlane llvm\nsm_89\nvulkan\n");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(text(&format!("completions {shell}")).contains("dry-run"), "{shell}");
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in files(ROOT.as_ref(), "md") {
        let prose: String = read(&page).split("```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has = |line: &str| line.starts_with('#') && anchor(line) == heading;
            let is_there = file.exists() && (heading.is_empty() || read(&file).lines().any(has));
            assert!(is_there, "{page:?} links to {link}");
        }
    }
}

#[test]
fn the_architecture_shows_what_each_stage_prints_and_lists_the_passes() {
    let page = "docs/architecture.md";
    let folder = folder(&[("centre.toml", &blocks(page, "toml")[0])]);
    let stages = ["tile", "placed --each-pass", "placed", "lane", "asm"];
    assert_eq!(blocks(page, "text").len(), stages.len());
    for (shown, stage) in blocks(page, "text").iter().zip(stages) {
        let command = format!("emit centre.toml --target sm_89 --stage {stage}");
        let printed = finish(&mut within(&folder, &command), 0).0;
        let mut lines = printed.lines();
        for wanted in shown.lines().filter(|line| line.trim() != "...") {
            assert!(lines.any(|line| line == wanted), "`{wanted}` is not in\n{printed}");
        }
    }
    let text = read(page);
    let table = text.split_once("## The passes").unwrap().1.lines();
    let listed =
        table.filter_map(|line| line.split('|').nth(2)?.strip_prefix(" `")?.split('`').next());
    assert!(listed.eq(tilekiln_lower::passes::all().map(|pass| pass.name)));
}
