//! Divergence, reconvergence, calls, built-ins and moves between lanes.

use tilekiln_emulator::Class;

use crate::harness::{SUBGROUP_SIZES, assembly, device, glsl, launch, noise, run, with_phis};

const WALK: &str = "
uint step(uint v, uint i) {
    for (uint j = 0; j < 3; j++) if ((v >> j & 3u) == 3u) return v * 5u + j;
    switch (v % 5u) { case 0: v += 7u; case 3: v ^= i; break; case 1: return v / 3u; default: v--; }
    return v * 3u;
}
uint walk(uint a) {
    uint b = 1;
    for (uint i = 0; i < a % 16u + 2u; i++) {
        uint swapped = a; a = b; b = swapped;
        if (b % 3u == 0u) continue;
        a = step(a + b, i);
        if (a % 7u == 0u) break;
    }
    return a + step(b, 9u);
}";

fn step(v: u32, i: u32) -> u32 {
    match ((0..3).find(|j| v >> j & 3 == 3), v % 5) {
        (Some(j), _) => v.wrapping_mul(5).wrapping_add(j),
        (None, 0) => (v.wrapping_add(7) ^ i).wrapping_mul(3),
        (None, 3) => (v ^ i).wrapping_mul(3),
        (None, 1) => v / 3,
        (None, _) => (v - 1).wrapping_mul(3),
    }
}

fn walk(mut a: u32) -> u32 {
    let mut b = 1;
    for i in 0.. {
        if i >= a % 16 + 2 {
            break;
        }
        (a, b) = (b, a);
        if b % 3 != 0 {
            a = step(a.wrapping_add(b), i);
            if a.is_multiple_of(7) {
                break;
            }
        }
    }
    a.wrapping_add(step(b, 9))
}

#[test]
fn lanes_diverge_and_reconverge() {
    // The shuffle gives poison unless the neighbour has caught up.
    let module = glsl(70, WALK, "y[id] = subgroupShuffleXor(walk(x[id]), 1u);");
    let input = noise(210);
    let expected: Vec<_> = (0..210).map(|id| walk(input[id ^ 1])).collect();
    for module in [with_phis(&module), module] {
        for size in SUBGROUP_SIZES {
            assert_eq!(launch(&module, &device(size, 0), 3, &input, 210).unwrap().0, expected);
        }
    }
}

#[test]
fn lanes_reconverge_in_every_iteration() {
    let body = "uint sum = 0, i = 0;
        for (; i < 4; sum += subgroupShuffleXor(i++, 1u)) if ((lane + i) % 2 == 0) continue; else sum += 10;
        y[id] = sum;";
    assert_eq!(run(&with_phis(&glsl(32, "", body)), &[], 32), [26; 32]);
}

#[test]
fn moves_between_lanes() {
    let body = "uint v = x[id], at = 7 * id;
        y[at] = subgroupShuffle(v, (lane * 3 + 1) % gl_SubgroupSize);
        y[at + 1] = subgroupBroadcast(uvec2(0, v), 5)[1];
        y[at + 2] = subgroupShuffleUp(v, 2);
        y[at + 3] = subgroupShuffleDown(v, 1);
        y[at + 4] = uint(subgroupAny(lane == 3)) + 2 * uint(subgroupAll(lane != 3));
        if (lane > 2) {
            y[at + 5] = subgroupBroadcastFirst(v) + uint(subgroupElect());
            y[at + 6] = subgroupShuffle(v, 0);
        }";
    let (module, input) = (glsl(64, "", body), noise(64));
    for size in SUBGROUP_SIZES {
        let output = launch(&module, &device(size, 0), 1, &input, 7 * 64).unwrap().0;
        for (id, found) in output.chunks(7).enumerate() {
            let (size, lane) = (size as usize, id % size as usize);
            let of = |from: usize| if from < size { input[id - lane + from] } else { u32::MAX };
            let late = if lane > 2 { [of(3) + u32::from(lane == 3), u32::MAX] } else { [0; 2] };
            let early =
                [of((lane * 3 + 1) % size), of(5), of(lane.wrapping_sub(2)), of(lane + 1), 1];
            assert_eq!(found, [&early[..], &late].concat(), "lane {id} in subgroups of {size}");
        }
    }
}

#[test]
fn built_ins() {
    let body = "uvec3 at = gl_LocalInvocationID;
        y[gl_WorkGroupID[0] * 30 + local] = at[0] | at[1] << 4 | at[2] << 8 | id << 12 | lane << 16
            | gl_SubgroupID << 20 | gl_NumSubgroups << 24 | gl_NumWorkGroups[0] << 28;";
    let module = glsl("5, local_size_y = 3, local_size_z = 2", "", body);
    for (index, found) in (0..).zip(launch(&module, &device(8, 0), 2, &[], 60).unwrap().0) {
        let at = index % 30;
        let digits = [2, 4, at / 8, at % 8, index / 30 * 5 + at % 5, at / 15, at / 5 % 3, at % 5];
        assert_eq!(found, digits.iter().fold(0, |all, digit| all << 4 | digit));
    }
}

#[test]
fn counts_by_class() {
    let body = "%sum = OpIAdd %u32 %a %b; %result = OpConvertFToU %u32 %fc
        OpControlBarrier %two %two %zero";
    let counts = launch(&assembly("", body), &device(8, 0), 2, &[0; 3], 1).unwrap().1;
    // Two address steps and the sum; the argument load and the return; three loads and a store.
    assert_eq!(Class::ALL.map(|class| counts.of(class) / 2), [0, 1, 3, 2, 0, 0, 4, 1]);
    assert_eq!((counts.global_read_bytes, counts.global_written_bytes), (24, 8));
}

#[test]
fn a_switch_on_64_bits() {
    let body = "%wide = OpSConvert %u64 %a; OpSelectionMerge %end None
        OpSwitch %wide %end 0xffffffff %low 0xffffffffffffffff %all
        %low = OpLabel; OpBranch %end; %all = OpLabel; OpBranch %end
        %end = OpLabel; %result = OpPhi %u32 %zero %start %one %low %two %all";
    let module = assembly("", body);
    assert_eq!([u32::MAX, 5].map(|a| run(&module, &[a, 0, 0], 1)[0]), [2, 0]);
}

#[test]
fn lanes_that_break_wait_for_the_others() {
    let body = "uint i = 0; for (;;) { if (i == lane) break; i++; }
        y[id] = subgroupShuffleXor(i, 1u);";
    let expected: Vec<_> = (0..32).map(|lane| lane ^ 1).collect();
    assert_eq!(run(&glsl(32, "", body), &[], 32), expected);
}
