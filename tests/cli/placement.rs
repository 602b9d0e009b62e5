//! What the program shows of where tiles are kept: warnings, the placed IR, and pictures of layouts.

use super::{ROOT, fails, finish, folder, json, text, tilekiln, within};
use std::collections::BTreeSet;

const SQUARE: &str = r#"version = 1
tensor = [
  { name = "a", type = "f16", shape = [256, 16] },
  { name = "b", type = "f16", shape = [16, 256] },
  { name = "out", type = "f32", shape = [256, 256], output = true },
]
[[phase]]
name = "product"
gemm = { a = "a[.., ..]", b = "b[.., ..]" }
[[phase]]
name = "result"
value = "transpose(product)"
epilogue = ["store(out[.., ..])"]
"#;

#[test]
fn check_and_build_name_a_tile_in_the_workspace() {
    let folder = folder(&[("square.toml", SQUARE)]);
    for command in ["check square.toml --numerics fast", "build square.toml --out out"] {
        let (_, said) = finish(&mut within(&folder, &format!("{command} --target sm_89")), 0);
        let wanted = "on sm_89 in fast, `square` keeps the f32[256x256] tile `product` in the global workspace";
        assert!(said.starts_with("warning: square.toml:9:") && said.contains(wanted), "{said}");
    }
    let report = finish(&mut within(&folder, "check square.toml --target gfx1201 --json"), 0).0;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report[0]["warnings"][0]["location"]["line"], 9);
    let explained = finish(&mut within(&folder, "explain square.toml --target sm_89"), 0).0;
    assert!(explained.contains("global workspace: 262144 bytes"), "{explained}");
}

#[test]
fn check_names_the_heaviest_tile_of_a_kernel_that_spills() {
    // With so few subgroups, the accumulators leave no room for the operands.
    let tuning = "version = 1\n[schedule.sums.gfx1100]\nsubgroups = 1\n[schedule.sums.spirv-rdna3-known]\nsubgroups = 1";
    let sums = r#"version = 1
        scalar = [{ name = "k" }]
        test_case = [{ k = 64 }]
        tensor = [{ name = "a", type = "f16", shape = [64, "k"] }, { name = "b", type = "f16", shape = ["k", 96] },
                  { name = "out", type = "f32", shape = [64, 96], output = true }]
        repeats = { inner = "tiles(k, 32)" }
        phase = [{ name = "sum", repeat = "inner", initial = "broadcast(f32(0), 64, 96)", gemm = { a = "a[.., inner]", b = "b[inner, ..]", c = "sum" } },
                 { name = "result", value = "sum", epilogue = ["store(out[.., ..])"] }]"#;
    let folder = folder(&[("sums.toml", sums), ("tilekiln.tuning.toml", tuning)]);
    for (target, words) in
        [("gfx1100", "`sums` spills "), ("spirv-rdna3-known", "`sums` may spill")]
    {
        let (_, said) = finish(
            &mut within(&folder, &format!("check sums.toml --numerics fast --target {target}")),
            0,
        );
        assert!(said.contains(words) && said.contains("the f32[64x96] tile `sum` takes"), "{said}");
    }
    assert_eq!(finish(&mut within(&folder, "check sums.toml --target gfx1201,sm_89"), 0).1, "");
}

#[test]
fn long_rows_and_decode_attention_do_not_spill() {
    let read = |name| std::fs::read_to_string(format!("{ROOT}/tests/cases/{name}.toml")).unwrap();
    let rows = ["1024", "5000", "16384", "32768"]
        .map(|width| (read("wide_row").replace("16384", width), 1023));
    let others = [
        (read("decode_one_warp"), u64::MAX),
        (read("vocabulary_softmax") + "[[test_case]]\nn = 1", 1023),
    ];
    for (source, most_shared_bytes) in rows.into_iter().chain(others) {
        let folder = folder(&[("case.toml", &source)]);
        let reports =
            finish(&mut within(&folder, "stats case.toml --target sm_89,gfx1201 --json"), 0).0;
        for report in serde_json::from_str::<Vec<serde_json::Value>>(&reports).unwrap() {
            let registers = &report["registers"];
            assert!(
                registers["spills"] == 0 && registers["scratch_bytes"] == 0,
                "{source}\n{report}"
            );
            assert!(
                report["shared_bytes"].as_u64().unwrap() <= most_shared_bytes,
                "{source}\n{report}"
            );
        }
    }
}

#[test]
fn emit_prints_the_placed_ir_after_each_pass() {
    let last = text("emit mlp_64 --target sm_89 --stage placed");
    assert_eq!(tilekiln_ir::placed::parse(&last).unwrap().to_string(), last);
    let all = text("emit mlp_64 --target sm_89 --stage placed --each-pass");
    let parts: Vec<_> =
        all.split("// After ").skip(1).map(|part| part.split_once('\n').unwrap()).collect();
    assert!(
        parts.iter().map(|part| part.0).eq(tilekiln_lower::passes::all().map(|pass| pass.name))
    );
    parts.iter().for_each(|(_, text)| drop(tilekiln_ir::placed::parse(text).unwrap()));
    assert_eq!(parts[parts.len() - 1].1.trim(), last.trim());
    fails(&mut tilekiln("emit mlp_64 --each-pass"), 2, "--each-pass has no effect");
}

#[test]
fn explain_draws_who_holds_each_element() {
    let svg = text("explain attention --target sm_89 --layout sum");
    let cells: Vec<&str> =
        svg.lines().filter_map(|line| line.strip_prefix("<g><title>")?.split('<').next()).collect();
    // The PTX manual's figure for the accumulator of m16n8k16: lane 5 has columns 2 and 3 of rows 1 and 9.
    assert!(cells.contains(&"[9, 3]: subgroup 0, lane 5, register 3"));
    assert!(cells.contains(&"[17, 10]: subgroup 1, lane 5, register 4"));
    let holders: BTreeSet<_> = cells.iter().map(|cell| cell.split_once(':').unwrap().1).collect();
    assert_eq!((cells.len(), holders.len()), (64 * 64, 64 * 64));

    let folder = folder(&[("sum.svg", &svg)]);
    super::numpy(
        &folder,
        "import xml.dom.minidom as m; assert m.parse('sum.svg').documentElement.tagName == 'svg'",
    );
    fails(&mut tilekiln("explain attention --target sm_89 --layout nothing"), 1, "peak, ");
    assert!(json("explain attention --target sm_89")["target"]["workspace_bytes"] == 0);
}
