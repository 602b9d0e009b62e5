//! Names for the operations and their variants, to tell whether a set of kernels uses them all.

use super::access::EDGES;
use super::elementwise::{BINARY, COMPARE, UNARY};
use super::shaping::REDUCTIONS;
use super::store::{ORDERINGS, UPDATES};
use std::collections::BTreeSet;
use std::fmt::Debug;
use tilekiln_ir::Element;
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Access, Atomic, Axis, Kernel, Op, SCALAR, Source};

fn name(operation: &str, variant: impl Debug) -> String {
    format!("{operation} {variant:?}").to_lowercase()
}

fn names<T: Debug>(operation: &str, variants: &[T]) -> Vec<String> {
    variants.iter().map(|variant| name(operation, variant)).collect()
}

/// Every name that [`operations_used`] can give.
pub fn all_operations() -> BTreeSet<String> {
    use Element::{BF16, E4M3, E5M2, F16, F32, I8, I32, U8};
    let plain = "constant, argument, workgroup, fma, select, broadcast, transpose, reshape, slice, \
        fold pairwise, fold in turn, load tensor, load weight, load tile, gather tensor, \
        gather weight, gather tile, store, scatter, mask, planes, strides, large, butterfly, \
        for, break, if, requantise keep, requantise zero, requantise absent, requantise inrange, \
        rms_norm, softmax_cubic, compare and swap";
    let products: Vec<_> = [E4M3, E5M2, F16, BF16, F32]
        .into_iter()
        .flat_map(|a| [(a, F16), (a, F32)])
        .chain([(I8, I32), (U8, I32)])
        .collect();
    let all = [
        plain.split(", ").map(str::to_owned).collect(),
        names("iota", &Axis::BOTH),
        names("unary", UNARY),
        names("binary", BINARY),
        names("compare", COMPARE),
        names("convert to", Element::ALL),
        names("convert from", Element::ALL),
        names("bitcast", &Vec::from_iter(Element::ALL[1..].iter().filter(|it| it.bytes() < 8))),
        names("atomic", UPDATES),
        names("order", ORDERINGS),
        names("concat", &Axis::BOTH),
        names("reduce", REDUCTIONS),
        names("gemm", &products),
        names("edge", EDGES),
    ];
    all.into_iter().flatten().collect()
}

/// The operations in `kernel`, with their variants.
pub fn operations_used(kernel: &Kernel) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    kernel.body.walk(&mut |inst| used.extend(describe(kernel, &inst.op)));
    used
}

fn describe(kernel: &Kernel, op: &Op) -> Vec<String> {
    let element = |value| kernel.ty(value).element;
    vec![match *op {
        Op::Constant(..) => "constant".into(),
        Op::Argument(_) => "argument".into(),
        Op::Workgroup(_) => "workgroup".into(),
        Op::Iota(axis, _) => name("iota", axis),
        Op::Unary(function, _) => name("unary", function),
        Op::Binary(function, ..) => name("binary", function),
        Op::Fma(..) => "fma".into(),
        Op::Compare(comparison, ..) => name("compare", comparison),
        Op::Select(..) => "select".into(),
        Op::Convert(to, a) => {
            return vec![name("convert to", to), name("convert from", element(a))];
        }
        Op::Bitcast(to, _) => name("bitcast", to),
        Op::Broadcast(..) => "broadcast".into(),
        Op::Transpose(_) => "transpose".into(),
        Op::Reshape(..) => "reshape".into(),
        Op::Slice { .. } => "slice".into(),
        Op::Concat(axis, _) => name("concat", axis),
        Op::Reduce(function, _, ref order) => {
            let folds =
                order.iter().map(|f| if f.pairwise { "fold pairwise" } else { "fold in turn" });
            return folds.map(str::to_owned).chain([name("reduce", function)]).collect();
        }
        Op::Gemm { a, c, .. } => name("gemm", (element(a), element(c))),
        Op::Load(source, ref access) => {
            let from = match source {
                Source::Tensor(_) => "tensor",
                Source::Weight(_) => "weight",
                Source::Tile(_) => "tile",
            };
            let verbs = ["load", "gather"].map(|verb| format!("{verb} {from}"));
            return describe_access(kernel, source, access, verbs);
        }
        Op::Store(tensor, ref access, _) => {
            let verbs = ["store", "scatter"].map(str::to_owned);
            return describe_access(kernel, Source::Tensor(tensor), access, verbs);
        }
        Op::Atomic(Atomic { update, ordering, expected }, ..) => {
            return vec![
                expected.map_or(name("atomic", update), |_| "compare and swap".into()),
                name("order", ordering),
            ];
        }
        Op::Butterfly { .. } => "butterfly".into(),
        Op::Break(_) => "break".into(),
        Op::For { .. } => "for".into(),
        Op::If { .. } => "if".into(),
        Op::Requantise(nan, _) => name("requantise", nan),
        Op::RmsNorm { .. } => "rms_norm".into(),
        Op::SoftmaxCubic(..) => "softmax_cubic".into(),
    }]
}

fn describe_access(
    kernel: &Kernel,
    source: Source,
    access: &Access,
    [plain, indexed]: [String; 2],
) -> Vec<String> {
    let is_plain = access.indices.iter().all(|index| kernel.ty(index.start).shape == SCALAR);
    let mut names = vec![if is_plain { plain } else { indexed }];
    names.extend(access.indices.iter().map(|index| name("edge", index.edge)));
    names.extend(access.mask.map(|_| "mask".into()));
    if let Source::Tensor(number) = source {
        let tensor = &kernel.signature.tensors[number as usize];
        names.extend(tensor.large.then(|| "large".into()));
        names.extend(match tensor.storage {
            Storage::RowMajor => None,
            Storage::Planes { .. } => Some("planes".into()),
            _ => Some("strides".into()),
        });
    }
    names
}
