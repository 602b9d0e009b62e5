//! The program against the `transformers` library, on the real model. `scripts/test --long` runs it.

use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

const PROMPTS: [&str; 3] = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Tell me a story about a café in Zürich 🍰.",
];
static WHOLE: LazyLock<Vec<Report>> = LazyLock::new(|| library("30", "32", &PROMPTS));

#[derive(Deserialize)]
struct Report {
    prompt: Vec<u32>,
    tokens: Vec<u32>,
    first_logits: Vec<f64>,
    #[serde(default)]
    folder: PathBuf,
}

fn succeeded(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn library(layers: &str, tokens: &str, prompts: &[&str]) -> Vec<Report> {
    let python =
        env::var_os("TILEKILN_TRANSFORMERS").expect("run `TILEKILN_LONG=1 source scripts/tools`");
    let output =
        Command::new(python).args(["tests/answers.py", layers, tokens]).args(prompts).output();
    serde_json::from_slice(&succeeded(output.unwrap())).unwrap()
}

fn llm(prompt: &str, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llm"));
    command.arg(prompt).args(options.split_whitespace());
    command
}

/// The report, and the text.
fn answer(command: &mut Command) -> (Report, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = succeeded(command.arg("--report").arg(file.path()).output().unwrap());
    (serde_json::from_slice(&fs::read(file).unwrap()).unwrap(), String::from_utf8(text).unwrap())
}

fn assert_cosine(found: &Report, wanted: &Report, least: f64, what: &str) {
    let dot = |a: &Report, b: &Report| -> f64 {
        a.first_logits.iter().zip(&b.first_logits).map(|(a, b)| a * b).sum()
    };
    let cosine = dot(found, wanted) / (dot(found, found) * dot(wanted, wanted)).sqrt();
    println!("{what}: a cosine of {cosine:.7}");
    assert!(cosine >= least, "{what}: a cosine of {cosine}");
}

/// A folder with the model, and with one change to its `config.json`.
fn changed(model: &Path, key: &str, value: serde_json::Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["model.safetensors", "tokenizer.json"] {
        fs::copy(model.join(name), folder.path().join(name)).unwrap();
    }
    let mut config: serde_json::Value =
        serde_json::from_slice(&fs::read(model.join("config.json")).unwrap()).unwrap();
    config[key] = value;
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

#[test]
fn greedy_tokens_on_the_cpu_are_the_librarys() {
    for (prompt, wanted) in PROMPTS.iter().zip(&*WHOLE) {
        let (found, text) = answer(&mut llm(prompt, "--device cpu --tokens 32"));
        assert_eq!((&found.prompt, &found.tokens), (&wanted.prompt, &wanted.tokens), "{text}");
        assert_cosine(&found, wanted, 0.999_999, text.trim());
    }
}

#[test]
fn the_first_logits_agree_on_lavapipes_matrices() {
    let (found, _) =
        answer(&mut llm(PROMPTS[0], "--device vulkan --target spirv-lavapipe --tokens 1"));
    assert_cosine(&found, &WHOLE[0], 0.999, "lavapipe");
}

#[test]
fn one_layer_agrees_in_the_emulator() {
    let wanted = library("1", "1", &PROMPTS[..1]).remove(0);
    let model = changed(&wanted.folder, "num_hidden_layers", 1.into());
    for device in ["emu:sm_89", "emu:gfx1201"] {
        let (found, _) = answer(
            llm(PROMPTS[0], "--tokens 1 --device").arg(device).arg("--model").arg(model.path()),
        );
        assert_cosine(&found, &wanted, 0.999_99, device);
    }
}

#[test]
fn quantised_weights_stay_near() {
    for (bits, least) in [("8", 0.999), ("4", 0.9)] {
        let (found, text) = answer(llm(PROMPTS[0], "--device cpu --tokens 8 --bits").arg(bits));
        assert_cosine(&found, &WHOLE[0], least, &format!("{bits} bits, {text:?}"));
    }
}

#[test]
fn a_seed_decides_what_is_drawn() {
    let drawn = |seed| {
        answer(llm("Once", "--raw --device cpu --tokens 6 --temperature 1.5 --seed").arg(seed))
            .0
            .tokens
    };
    let [first, again, other] = ["1", "1", "2"].map(drawn);
    assert!(first == again && first != other, "{first:?} {again:?} {other:?}");
}

#[test]
fn bad_input_is_explained() {
    let refused = |command: &mut Command, words: &str| {
        let output = command.args(["--device", "cpu"]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(words), "{message}");
    };
    refused(&mut llm("", "--raw"), "the prompt is empty");
    refused(&mut llm("a", "--tokens 9000"), "the model takes 8192");
    refused(&mut llm("a", "--top-p 2"), "from 0 to 1");
    refused(&mut llm("a", "--model tests"), "config.json");
    for (key, value, words) in [
        ("model_type", "gpt2".into(), "runs only \"llama\""),
        ("num_attention_heads", 0.into(), "do not divide"),
        ("num_hidden_layers", 31.into(), "no `model.layers.30."),
        ("intermediate_size", 8.into(), "not BF16 [8, 576]"),
    ] {
        refused(llm("a", "--model").arg(changed(&WHOLE[0].folder, key, value).path()), words);
    }
}
