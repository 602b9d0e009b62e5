//! Files as people save and name them. `src/pictures/tests.rs` has interlacing and EXIF.

use crate::{Folder, TINY};

#[test]
fn arrays_of_every_version_order_and_endianness() {
    let folder = Folder::new();
    folder.python(
        "import itertools, os
x, w = np.arange(48).reshape(3, 16) % 5, np.arange(256).reshape(16, 16) % 7
np.save('expected.npy', x @ w)
for n, (version, order, end) in enumerate(itertools.product([1, 2, 3], 'CF', '<>')):
    os.mkdir(str(n))
    for name, a in dict(x=x, w=w, tokens=np.array(3)).items():
        a = a.astype(end + ('i8' if name == 'tokens' else 'f2'), order=order)
        np.lib.format.write_array(open(f'{n}/in_{name}.npy', 'wb'), a, (version, 0))",
    );
    for n in 0..12 {
        folder.run(&format!("run tiny.toml --device cpu --in {n} --out {n}")).unwrap();
    }
    folder.python(
        "for n in range(12): assert (np.load(f'{n}/out_out.npy') == np.load('expected.npy')).all(), n",
    );
}

#[test]
fn names_with_spaces_other_scripts_and_upper_case_extensions() {
    let folder = Folder::new();
    folder.write("мои слои/層 (1).TOML", format!("\u{feff}{}", TINY.replace('\n', "\r\n")));
    folder.write("мои слои/3x3 größe.toml", "version = 1\nextends = '層 (1).TOML'");
    folder.write(
        "план.TOML",
        "\u{feff}version = 1\r\n[schedule._3x3_gruf6udfe.sm_80]\r\nsubgroups = 2",
    );
    folder.python(
        "import json
np.save(open('мои слои/in_x.NPY', 'wb'), np.ones((1, 16), 'f2'))
header = json.dumps(dict(w=dict(dtype='F16', shape=[16, 16], data_offsets=[0, 512]))).encode()
data = len(header).to_bytes(8, 'little') + header + np.full(256, 2, 'f2').tobytes()
open('βάρη.SafeTensors', 'wb').write(data)",
    );
    let run = "run мои+слои/層+(1).TOML --in мои+слои --weights βάρη.SafeTensors --out نتيجة+1";
    assert!(folder.run(&format!("{run} --device emu:sm_80")).unwrap().starts_with("u5c64__1_ on"));
    folder.python("assert np.load('نتيجة 1/out_out.npy').tolist() == [[32] * 16]");
    folder.run("build мои+слои/3x3+größe.toml --target sm_80 --out 出 --tuning план.TOML").unwrap();
    let ptx = String::from_utf8(folder.read("出/sm_80/_3x3_gruf6udfe.ptx")).unwrap();
    assert!(ptx.contains(".entry _3x3_gruf6udfe(") && ptx.contains(".reqntid 64,"));
    folder.run("new 新しい+層.TOML").unwrap();
    folder.run("check 新しい+層.TOML").unwrap();
}

#[test]
fn text_in_another_encoding_is_refused_with_the_fix() {
    let folder = Folder::new();
    let wide: Vec<u8> = "\u{feff}version = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, place) in
        [(&wide[..], "given.toml:1:1"), (b"version = 1\n# \xf6", "given.toml:2:3")]
    {
        folder.write("given.toml", bytes);
        for arguments in ["check given.toml", "check tiny.toml --tuning given.toml"] {
            folder.refuses(arguments, place);
            folder.refuses(arguments, "save the file as UTF-8");
        }
    }
}

#[test]
fn characters_from_a_word_processor_are_named() {
    let folder = Folder::new();
    for (line, words) in [("a\u{a0}= 1", "a special space, U+00A0"), ("a = “b”", "a curly quote")]
    {
        folder.write("given.toml", format!("version = 1\n{line}"));
        folder.refuses("check given.toml", words);
        folder.refuses("check tiny.toml --tuning given.toml", words);
    }
}
