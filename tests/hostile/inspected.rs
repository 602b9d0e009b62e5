//! `inspect` on files that are cut short, that lie, or that are made to be costly.

use crate::damage::{lying_fields, mutations, truncations};
use crate::{Folder, own, properties, samples, under_the_cap};
use serde_json::Value;

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

#[track_caller]
fn inspect(folder: &Folder, bytes: &[u8], flags: &str) -> Result<String, String> {
    folder.write("file", bytes);
    folder.run(format!("inspect file {flags}").trim_end())
}

#[track_caller]
fn refused(bytes: &[u8], words: &str) {
    let error = inspect(&Folder::new(), bytes, "").unwrap_err();
    assert!(error.starts_with("error: file: ") && error.contains(words), "{words}\n{error}");
}

fn with(file: &[u8], at: usize, field: impl AsRef<[u8]>) -> Vec<u8> {
    [&file[..at], field.as_ref(), &file[at + field.as_ref().len()..]].concat()
}

fn word(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(file[at..].as_chunks().0[0]) as usize
}

fn find(file: &[u8], part: &[u8]) -> usize {
    file.windows(part.len()).position(|window| window == part).unwrap()
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn is_cut_short_everywhere(names: &[&str]) {
    let folder = Folder::new();
    for name in names {
        for cut in truncations(&samples::read(name)) {
            let error = inspect(&folder, &cut, "").expect_err(&format!("{name}: {}", cut.len()));
            assert!(error.contains("cut short"), "{name}: {}\n{error}", cut.len());
        }
    }
}

#[test]
fn host_files_that_are_cut_short() {
    is_cut_short_everywhere(&["module-x86.dll", "win_amd64/glfw/msvcr120.dll", "module.so"]);
}

#[test]
fn device_code_that_is_cut_short() {
    is_cut_short_everywhere(&["plain.bundle", "zstd-3.bundle", "gfx942.hsaco", "vulkan1.3.spv"]);
}

#[test]
fn weights_and_manifests_that_are_cut_short() {
    is_cut_short_everywhere(&["weights.bin", "weights.resource"]);
    let folder = Folder::new();
    for cut in truncations(own("driver/tests/stored/v1/manifest.json").trim_ascii_end()).skip(1) {
        assert!(inspect(&folder, &cut, "").unwrap_err().contains("EOF while parsing"));
    }
}

#[test]
fn the_network_refuses_weights_that_are_cut_short() {
    let (folder, mut container) = (Folder::new(), vec![0; 30_000]);
    tilekiln::nr::Weights::synthetic(1).write_container(&mut container[..]).unwrap_err();
    let library = samples::read("module-x64.dll");
    let resource_end = find(&library, &samples::read("weights.resource")) + 1224;
    for cut in truncations(&container).skip(1).chain(truncations(&library[..resource_end]).skip(1))
    {
        folder.write("file", cut);
        folder.refuses("nr --weights file --size 40x40 --device cpu -o out.png", "cut short");
    }
}

#[test]
fn a_manifest_that_lies() {
    let manifest: Value =
        serde_json::from_slice(&own("driver/tests/stored/v1/manifest.json")).unwrap();
    let lies = |pointer: &str, value: Value, cause: &str| {
        let mut manifest = manifest.clone();
        *manifest.pointer_mut(pointer).unwrap() = value;
        refused(manifest.to_string().as_bytes(), cause);
    };
    let (binaries, first) = ("/kernels/0/binaries", &manifest["kernels"][0]["binaries"][0]);
    lies("/version", 99.into(), "its format is version 99");
    lies(binaries, vec![first.clone(); 2].into(), "another has the same target and mode");
    lies(binaries, vec![first.clone(); 257].into(), "more than the limit of 256 binaries");
    lies("/kernels/0/binaries/0/file", "../file".into(), "is not one of its own files");
    lies("/kernels/0/binaries/0/abi/arguments/0/kind/tensor", 99.into(), "is not the kernel's");
}

#[test]
fn a_library_that_lies() {
    let file = &samples::read("module-x64.dll");
    let (header, huge) = (word(file, 0x3c), 0x7fff_fff0u32.to_le_bytes());
    let directory = |number: usize| header + 24 + 112 + 8 * number;
    let section = |name: &str| find(file, name.as_bytes());
    let start = |name| word(file, section(name) + 20);
    let exports = word(file, directory(0)) - word(file, section(".rdata") + 12) + start(".rdata");
    for (at, cause) in [
        (0x3c, "the PE header: is cut short or damaged"),
        (header + 24 + 108, "the PE header: is cut short or damaged"),
        (section(".text") + 16, "section `.text`: is cut short: it claims 2147483632 bytes"),
        (directory(0) + 4, "the exports: is cut short: it claims 2147483632 bytes"),
        (exports + 20, "the exports: is cut short or damaged (Invalid PE export address table)"),
        (exports + 24, "the exports: is cut short or damaged (Invalid PE export name pointer"),
        (directory(1), "the imports: no section holds the address 0x7ffffff0"),
        (directory(13) + 4, "the delayed imports: is cut short"),
        (directory(3) + 4, "the exception table: is cut short"),
        (start(".pdata") + 8, "the exception table: entry 0: no section holds"),
        (directory(5) + 4, "the relocations: is cut short"),
        (start(".reloc") + 4, "the relocations: the block at byte 0 claims a size"),
        (start(".rsrc") + 12, "the resources: is cut short or damaged"),
        (find(file, &words(&[1224, 0, 0])), "resource `WEIGHTS_HT`: is cut short"),
        (find(file, &words(&[1224, 0, 19])), "`WEIGHTS_HT`: claims 2147483632 bytes, but has 1224"),
        (find(file, &words(&[19, 0])), "`WEIGHTS_HT`: the name of record 0 is cut short"),
        (find(file, &words(&[740, 0])), "record `block0.layer0.layer` has sizes that disagree"),
        (start(".hip_fat") + 8, "section `.hip_fat`: the bundle at offset"),
    ] {
        refused(&with(file, at, huge), cause);
    }
    // The first type's table is the root itself.
    refused(&with(file, start(".rsrc") + 20, words(&[1 << 31])), "does not have three levels");
    refused(&with(file, header + 6, [1, 1]), "has 257 sections, and the limit is 256");
}

#[test]
fn device_code_and_weights_that_lie() {
    let lies = |name: &str, at: usize, field: &[u8], cause: &str| {
        refused(&with(&samples::read(name), at, field), cause);
    };
    lies("plain.bundle", 24, &[0xff; 8], "it claims 18446744073709551615 entries");
    lies("plain.bundle", 32, &[0xff; 8], "entry 0 of 4: is cut short");
    lies("plain.bundle", 40, &[0xff; 8], "claims 18446744073709551615 bytes at offset 4096");
    lies("plain.bundle", 48, &[0xff; 8], "the header of entry 0 is cut short");
    lies("plain.bundle", 40, &[0, 0x90], "overlaps another part");
    lies("zstd-3.bundle", 4, &[4], "version 4, and only 1 to 3");
    lies("zstd-3.bundle", 6, &[2], "by method 2");
    lies("zstd-3.bundle", 6, &[0], "its zlib data is cut short or damaged");
    lies("zstd-3.bundle", 8, &[0xff; 8], "is cut short: it claims 18446744073709551615 bytes");
    lies("zstd-3.bundle", 8, &[9, 0], "claims 9 bytes, fewer than its header has");
    lies("zstd-3.bundle", 16, &[0xff; 8], "and the limit is 536870912");
    lies("zstd-3.bundle", 16, &[0, 0, 0, 0x20], "does not hold the 536870912 bytes that it claims");
    lies("zstd-3.bundle", 16, &[9, 0], "does not hold the 9 bytes");

    let object = &samples::read("gfx1100.hsaco");
    let (note, sections) = (find(object, b"AMDGPU\0") - 12, word(object, 40));
    let kernels = find(object, b"amdhsa.kernels") + 14;
    lies("gfx1100.hsaco", 56, &[0xfe, 0xff], "the table of segments: is cut short");
    lies("gfx1100.hsaco", 60, &[0xfe, 0xfe], "the table of sections: is cut short");
    lies("gfx1100.hsaco", sections + 64 + 32, &[0xff; 8], "section `.note`: is cut short");
    lies("gfx1100.hsaco", note + 4, &[0xff; 4], "the notes cannot be read");
    lies("gfx1100.hsaco", kernels, &[0xdd, 0xff, 0xff, 0xff, 0xff], "the metadata note is damaged");
    lies("gfx1100.hsaco", note + 20, &[[0x81, 0xa0]; 500].concat(), "depth limit exceeded");
    lies("gfx1100.hsaco", 8, &[0], "of version 2");

    lies("vulkan1.3.spv", 22, &[0xff, 0xff], "offset 20 is cut short or damaged: it claims 65535");
    lies("vulkan1.3.spv", 22, &[0, 0], "it claims 0 words");
    lies("vulkan1.3.spv", 22, &[1, 0], "offset 20: has too few operands");

    lies("weights.bin", 8, &[0xff; 4], "entry 3 of the index is cut short; the header claims 4294");
    lies("weights.bin", 8, &[2], "start at byte 110, not after the index (88)");
    lies("weights.bin", 12, &[0xff; 4], "start at byte 4294967295");
    lies("weights.bin", 16, &[0xff], "entry 0 of the index is cut short");
    lies("weights.bin", 36, &[0xff; 8], "record `block0.layer0.layer`: is cut short");
    lies("weights.bin", 44, &[0xff; 8], "it claims 18446744073709551615 bytes at offset 110");
}

/// A 64-bit library whose one section, at the address 0x1000, is this data directory.
fn library(directory: usize, directory_bytes: u32, section: &[u8]) -> Vec<u8> {
    let size = section.len() as u32;
    let file = with(&[0; 0x200], 0, b"MZ");
    let file = with(&file, 0x3c, words(&[0x40, 0x4550, 1 << 16 | 0x8664, 0, 0, 0, 240, 0x20b]));
    let file = with(&file, 0x58 + 108, [16]);
    let file = with(&file, 0x58 + 112 + 8 * directory, words(&[0x1000, directory_bytes]));
    [&with(&file, 0x58 + 240, words(&[0x61, 0, size, 0x1000, size, 0x200])), section].concat()
}

#[test]
fn tables_that_point_at_the_same_bytes_again_and_again() {
    // 10,000 libraries each import one name of 60,000 letters 10,000 times.
    let (list, name) = (0x1000 + 20 * 10_001, 0x1000 + 28 * 10_001);
    let descriptors = [words(&[list, 0, 0, name, list]).repeat(10_000), vec![0; 20]].concat();
    let symbols = [words(&[name, 0]).repeat(10_000), vec![0; 8]].concat();
    let imports = [descriptors, symbols, vec![b'a'; 60_000], vec![0]].concat();
    refused(&library(1, 20, &imports), "take more than the limit of 192 MiB");

    // Each of a table's 60,000 entries leads to the next table, and the last is empty.
    let table =
        |next: u32| [words(&[0, 0, 0, 60_000 << 16]), words(&[1, 1 << 31 | next]).repeat(60_000)];
    let tree = [table(480_016).concat(), table(960_032).concat(), vec![0; 16]].concat();
    refused(&library(2, 16, &tree), "the resources: their tables overlap");
}

/// A code object whose note lists one kernel, and that has nothing else.
fn code_object(name: &str) -> Vec<u8> {
    let text =
        |text: &str| [&[0xdb], &(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat();
    let mut note =
        [vec![0x81], text("amdhsa.kernels"), vec![0x91, 0x88], text(".name"), text(name)].concat();
    let sizes = [
        "kernarg_segment",
        "group_segment_fixed",
        "private_segment_fixed",
        "wavefront",
        "max_flat_workgroup",
    ];
    let keys = sizes.map(|key| format!(".{key}_size")).into_iter();
    for key in keys.chain([".vgpr_count".into(), ".sgpr_count".into()]) {
        note.extend([text(&key), vec![1]].concat());
    }
    let size = note.len() as u32;
    let header = words(&[
        0x464c_457f,
        0x4001_0102,
        3,
        0,
        224 << 16 | 3,
        1,
        0,
        0,
        64,
        0,
        0,
        0,
        0,
        56 << 16 | 64,
        1,
        0,
    ]);
    let segment = words(&[4, 0, 120, 0, 0, 0, 0, 0, 20 + size, 0, 0, 0, 4, 0]);
    [header, segment, words(&[7, size, 32]), b"AMDGPU\0\0".to_vec(), note].concat()
}

fn kernel(name: &str) -> Value {
    let report = inspect(&Folder::new(), &code_object(name), "--json").unwrap();
    serde_json::from_str::<Value>(&report).unwrap()["kernels"][0].take()
}

#[test]
fn a_symbol_that_is_too_costly_to_demangle_stays_as_it_is() {
    assert_eq!(
        kernel("_Z1fI1pIiiEEvS0_IS1_S1_E")["demangled"],
        "void f<p<int, int> >(p<p<int, int>, p<int, int> >)"
    );
    // Each parameter holds the one before it twice.
    let digit = |n| char::from_digit(n, 36).unwrap().to_ascii_uppercase();
    let doubling: String = (1..35).map(|n| format!("S0_IS{0}_S{0}_E", digit(n))).collect();
    for symbol in [
        format!("_Z1fI1pIiiEEv{doubling}"),
        format!("_Z1f{}i", "P".repeat(4000)),
        // The demangler would read the innermost part of these again and again.
        format!("_Z1fI{}i", "nwLA".repeat(14)),
        format!("_Z1fI{}{}", "L1aI".repeat(12), "P1b".repeat(1300)),
        format!("_Z1fI{}{}SZZZZ_{}Ev", "L1aI".repeat(12), "P1b".repeat(1300), "E1E".repeat(12)),
        format!("_Z1f{}SZZ_{}", "S_IStI".repeat(12), "EIiEE".repeat(12)),
    ] {
        assert_eq!(kernel(&symbol)["name"], symbol);
    }
    refused(&code_object(&"k".repeat(70_000)), "a name has 70000 bytes, and the limit is 65536");
    refused(&code_object(&"k".repeat(16 << 20)), "and the limit is 16777216");
}

#[test]
fn names_stay_text() {
    let (name, shown) =
        ("\x1b]0;x\x07\n\u{9b}\u{202e}ядро", r"\u{1b}]0;x\u{7}\n\u{9b}\u{202e}ядро");
    assert_eq!(kernel(name)["name"], shown);
    let renamed = |sample: &str, old: &[u8]| {
        let file = samples::read(sample);
        with(&file, find(&file, old), b"\x1b[2J")
    };
    let folder = Folder::new();
    for (file, flags) in [
        (code_object("\x1b[2J"), "--compare"),
        (renamed("module-x64.dll", b".text"), ""),
        (renamed("module-x64.dll", b"Ticks"), ""),
        (renamed("module-x64.dll", b"hipInit"), "--all"),
        (renamed("small.bundle", b"hipv4"), ""),
        (renamed("vulkan1.3.spv", b"main"), ""),
        (renamed("weights.bin", b"block0"), ""),
    ] {
        let text = inspect(&folder, &file, flags).unwrap();
        assert!(text.contains(r"\u{1b}[2J") && !text.contains('\x1b'), "{text:?}");
    }
    let manifest = String::from_utf8(own("driver/tests/stored/v1/manifest.json")).unwrap();
    for old in ["sm_89", "fast", "gfx1201/", "dec1"] {
        let file = manifest.replace(old, r"\u001b[2J");
        let text = inspect(&folder, file.as_bytes(), "--all").unwrap_or_else(|error| error);
        assert!(text.contains(r"\u{1b}[2J") && !text.contains('\x1b'), "{text:?}");
    }
    folder.refuses("inspect \x1b[2J", r"error: \u{1b}[2J: cannot be read");
}

#[test]
fn large_files_are_read_or_refused_within_the_cap() {
    let folder = Folder::new();
    let grow = |bytes: u64| {
        let file = std::fs::File::options().write(true).open(folder.path("file")).unwrap();
        file.set_len(bytes).unwrap();
    };
    // 100,000 bundles of no entries, and then zeros.
    folder.write("file", [BUNDLE_MAGIC, &[0; 8]].concat().repeat(100_000));
    grow(300 << 20);
    assert!(folder.run("inspect file").unwrap().contains("100000 offload bundles"));
    let found = folder.run("inspect file --find CLANG --limit 1").unwrap();
    assert!(found.contains("`CLANG` as utf-8: 100000 places"), "{found}");
    grow(2 << 30);
    folder.refuses("inspect file", "--range reads a part: the host has no room");
    grow(5 << 30);
    folder.refuses("inspect file", "the limit is 4294967296 bytes");
    let far =
        folder.run("inspect file --range 0x120000000..0x120000004 --find-hex 00000000").unwrap();
    assert!(far.contains("0x120000000  00 00 00 00"), "{far}");
}

fn holds(property: fn(&[u8]) -> bool, names: &[&str]) {
    let count = if std::env::var_os("TILEKILN_LONG").is_some() { 20_000 } else { 200 };
    let files: Vec<_> = names.iter().map(|name| samples::read(name)).collect();
    under_the_cap(|| {
        for (name, file) in names.iter().zip(&files) {
            assert!(property(file), "{name}");
            let mut outcomes = [0; 2];
            for damaged in lying_fields(file, (0..600).step_by(4)).chain(mutations(file, count)) {
                outcomes[usize::from(property(&damaged))] += 1;
            }
            assert!(!outcomes.contains(&0), "{name} refused and accepted: {outcomes:?}");
        }
    });
}

#[test]
fn seeded_damage_to_modules() {
    let names =
        ["module-x64.dll", "small.bundle", "zstd-2.bundle", "gfx942.hsaco", "vulkan1.0.spv"];
    holds(properties::inspect, &names);
}

#[test]
fn seeded_damage_to_weights() {
    holds(properties::weights, &["weights.bin", "weights.resource"]);
}
