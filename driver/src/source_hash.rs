//! The hash of the compiler's sources, for the build script.
//!
//! It is of their tokens without documentation, so comments and layout do not change it. They can
//! only reach what the compiler does through `line!` and its like, which serve messages alone.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use sha2::{Digest, Sha256};
use std::path::Path;
use std::{fs, io};

/// Adds the name and the code of each Rust file below `folder`.
pub fn add_folder(hash: &mut Sha256, folder: &Path) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if path.is_dir() {
            add_folder(hash, &path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
            // A file that is not made of tokens is left for rustc to report.
            let code = text.parse().map_or(text, |tokens| undocumented(tokens).to_string());
            hash.update(entry.file_name().as_encoded_bytes());
            hash.update(Sha256::digest(code));
        }
    }
    Ok(())
}

/// `tokens` without the `#[doc = ..]` and `#![doc = ..]` that documentation comments become.
fn undocumented(tokens: TokenStream) -> TokenStream {
    let is_sign =
        |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
    let mut kept = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = token else {
            kept.push(token);
            continue;
        };
        let inside = undocumented(group.stream());
        let opening = match &kept[..] {
            [.., hash, bang] if is_sign(hash, '#') && is_sign(bang, '!') => 2,
            [.., hash] if is_sign(hash, '#') => 1,
            _ => 0,
        };
        let is_attribute = opening > 0 && group.delimiter() == Delimiter::Bracket;
        if is_attribute && inside.to_string().starts_with("doc =") {
            kept.truncate(kept.len() - opening);
        } else {
            kept.push(proc_macro2::Group::new(group.delimiter(), inside).into());
        }
    }
    kept.into_iter().collect()
}

#[test]
fn only_code_changes_the_hash() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("inner")).unwrap();
    let hash_of = |text: &str| {
        fs::write(folder.path().join("inner/pass.rs"), text).unwrap();
        let mut hash = Sha256::new();
        add_folder(&mut hash, folder.path()).unwrap();
        hash.finalize()
    };
    let code = r#"impl A { #[inline] fn f() { g("a // b", 1 && *c, [doc = 2]) } }"#;
    let commented = code.replace("#[", "\n/// What it does.\n#[").replace("g(", "// Why.\n g(");
    assert_eq!(hash_of(&format!("//! The module.\n/* More. */ {commented}")), hash_of(code));
    for (old, new) in [
        ("1", "3"),
        ("// b", "// c"),
        ("a /", "a  /"),
        ("&&", "& &"),
        ("inline", "cold"),
        ("2", "3"),
    ] {
        assert_ne!(hash_of(&code.replace(old, new)), hash_of(code), "{new}");
    }
    assert_ne!(hash_of("fn f() {"), hash_of("fn g() {"));
}
