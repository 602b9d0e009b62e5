//! A function's resources and static instruction mix, short enough for a snapshot.

use super::text::mnemonic;
use super::{Function, Op, Type, walk};
use std::collections::BTreeMap;

/// The resources of `function`, and how often each operation is written in it. Constants are not
/// counted, and the body of a loop counts once.
pub fn summary(function: &Function) -> String {
    let (mut mix, mut barriers) = (BTreeMap::<String, u32>::new(), 0);
    walk(&function.body, &mut |inst| {
        barriers += u32::from(matches!(inst.op, Op::Barrier(_)));
        if !matches!(inst.op, Op::Constant(_)) {
            *mix.entry(mnemonic(&inst.op)).or_default() += 1;
        }
    });
    let Function { name, target, numerics, abi, .. } = function;
    let lanes = target.subgroup_lanes;
    let lane_bytes = |ty: Type| match ty {
        Type::Vector(..) => ty.bytes(),
        Type::Matrix(..) => ty.bytes() / lanes,
    };
    let array_bytes: u32 = function.arrays.iter().map(|a| a.length * lane_bytes(a.ty)).sum();
    let mut lines = vec![
        format!("{name} for {}, {numerics}", target.name),
        format!("subgroups: {} of {lanes} lanes", abi.workgroup_lanes / lanes),
        format!("shared bytes: {}", abi.shared_bytes),
        format!("array bytes in a lane: {array_bytes}"),
        format!("barriers: {barriers}"),
        format!("instructions: {}", mix.values().sum::<u32>()),
    ];
    lines.extend(mix.iter().map(|(name, count)| format!("  {name}: {count}")));
    lines.join("\n") + "\n"
}
