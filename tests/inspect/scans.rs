//! Searches, counts and strings, on bytes of no format.

use crate::{assert_holds, assert_shows, column, file, inspect, json};
use serde_json::json;

const BYTES: &[u8] = b"\x01aaaa\xffname\x1b[2J\x02n\0a\0m\0e\0s\0\0\0abc\x03\xd1\x8f\x4f\x04tail";

#[test]
fn every_match_is_found_and_has_its_offset_in_the_file() {
    let file = file(BYTES);
    let offsets = |flags| column(&json(&file, flags)["searches"], "offsets_bytes");
    assert_eq!(offsets("--find name --find я"), json!([[6], [15], [31], [33]]));
    assert_eq!(offsets("--find-hex 6161 --find-hex 0xFF"), json!([[1, 2, 3], [5]]));
    assert_eq!(offsets("--find-hex ??61??6d --find-hex 6e??61??6d00"), json!([[16], [15]]));
    assert_eq!(offsets("--find-hex ??01 --find-hex 6c?? --find-hex 696c"), json!([[], [], [37]]));
    for range in ["2..4", "0x2+2"] {
        let flags = format!("--find-hex 61 --range {range}");
        assert_eq!(json(&file, &flags)["searches"][0]["offsets_bytes"], json!([2, 3]));
    }
    let first = json!({"searches": [{"count": 8, "offsets_bytes": [1, 2]}]});
    assert_holds(&json(&file, "--find-hex 61 --limit 2"), &first);
    let lines = ["`tail` as utf-8: 1 place", "0x00000023 74 61 69 6c tail"];
    assert_shows(&inspect(&file, "--find tail", 0), &lines);
}

#[test]
fn strings_of_both_widths_come_in_order() {
    let file = file(BYTES);
    let strings = [
        (1, "ascii", "aaaa"),
        (6, "ascii", "name"),
        (15, "utf-16le", "names"),
        (35, "ascii", "tail"),
    ];
    let strings =
        strings.map(|(at, kind, text)| json!({"offset_bytes": at, "encoding": kind, "text": text}));
    assert_eq!(json(&file, "--strings")["strings"], json!(strings));
    let short = json(&file, "--strings --min-length 3 --range 10.. --limit 3");
    assert_eq!(column(&short["strings"], "text"), json!(["[2J", "names", "abc"]));
    assert_shows(&inspect(&file, "--strings", 0), &["0x0000000f utf-16le names"]);
}

#[test]
fn entropy_is_shannons() {
    let even: Vec<u8> = (0..=255).cycle().take(4096).collect();
    let file = file([vec![7; 4096], even, b"aabc".repeat(1024)].concat());
    let report = json(&file, "--entropy --histogram");
    assert_eq!(column(&report["entropy"]["parts"], "bits_per_byte"), json!([0.0, 8.0, 1.5]));
    assert_eq!(column(&report["entropy"]["parts"], "offset_bytes"), json!([0, 4096, 8192]));
    let mut counts = vec![16; 256];
    (counts[7], counts[97], counts[98], counts[99]) = (4112, 2064, 1040, 1040);
    assert_eq!(report["histogram"], json!(counts));
    let term = |&count: &i32| -f64::from(count) / 12288.0 * (f64::from(count) / 12288.0).log2();
    let bits = report["entropy"]["bits_per_byte"].as_f64().unwrap();
    assert!((bits - counts.iter().map(term).sum::<f64>()).abs() < 1e-12, "{bits}");
    let text = inspect(&file, "--entropy --histogram --range 8192..", 0);
    assert_shows(&text, &["entropy: 1.500 bits per byte", "60 0 2048 1024 1024 0 0 0 0"]);
    assert_eq!(json(&file, "--entropy --range 5..5")["entropy"]["bits_per_byte"], 0.0);
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let file = file(BYTES);
    for (flags, status, words) in [
        ("", 1, "--strings, --entropy, --histogram, --find and --find-hex read any file"),
        ("--entropy --range 0..40", 1, "has 39 bytes, and the range goes past them"),
        ("--entropy --range 40..", 1, "has 39 bytes"),
        ("--entropy --section .text", 1, "has no sections"),
        ("--entropy --range 5..4", 2, "START first"),
        ("--find-hex 4d5", 2, "pairs of hex digits"),
        ("--find-hex ????", 2, "at least one byte"),
        ("--strings --compare", 2, "cannot be used with"),
    ] {
        let error = inspect(&file, flags, status);
        assert!(error.contains(words), "{flags}: {error}");
    }
    assert!(inspect("absent", "", 1).starts_with("error: absent: cannot be read"));
    let module = crate::samples::path("module-x64.dll");
    assert!(inspect(module, "--section .txet", 1).contains("it has: .text, .rdata"));
}
