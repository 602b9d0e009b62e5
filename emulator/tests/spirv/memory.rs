//! Variables, shared memory, barriers and atomics.

use crate::harness::{SUBGROUP_SIZES, device, glsl, launch, noise, run};

#[test]
fn variables_take_dynamic_indices_and_start_as_poison() {
    let declarations = "struct Item { uint16_t tag; uvec3 values; }; Item items[3]; uint base = 5;";
    let body = "uint kept[2][4];
        for (uint i = 0; i < 3; i++) items[i] = Item(uint16_t(i), uvec3(1, 2, 3) * (x[id] + i));
        Item item = items[id % 3];
        kept[id % 2][id % 4] = item.values[id / 3 % 3] + item.tag + base++;
        y[2 * id] = kept[id % 2][id % 4];
        y[2 * id + 1] = kept[id % 2][(id + 1) % 4];";
    let input = noise(26);
    let output = launch(&glsl(13, declarations, body), &device(8, 0), 2, &input, 52).unwrap().0;
    for (id, found) in (0..).zip(output.chunks(2)) {
        let value = (input[id as usize] + id % 3).wrapping_mul(id / 3 % 3 + 1) + id % 3 + 5;
        assert_eq!(found, [value, u32::MAX]);
    }
}

#[test]
fn a_missing_barrier_shows_in_either_direction() {
    let input = noise(256);
    for (from, barrier) in [(0, "barrier();"), (0, ""), (127, ""), (127, "subgroupBarrier();")] {
        let body = format!("words[local] = x[id]; {barrier} y[id] = words[{from}];");
        let module = glsl(128, "shared uint words[128];", &body);
        let expected: Vec<_> = (0..256).map(|id| input[id / 128 * 128 + from]).collect();
        for size in SUBGROUP_SIZES {
            let output = launch(&module, &device(size, 0), 2, &input, 256).unwrap().0;
            assert_eq!(output == expected, barrier == "barrier();");
            assert_eq!(output.contains(&u32::MAX), barrier != "barrier();");
        }
    }
}

#[test]
fn shared_blocks_overlay_each_other() {
    let declarations = "shared Wide { uvec4 quads[256]; };
        shared Narrow { layout(offset = 16) uint8_t bytes[4080]; };";
    let body = "quads[local + 1] = Quads(source).at[local]; barrier(); y[id] = bytes[5 * local];";
    let input = noise(160);
    let expected: Vec<_> = (0..40).map(|id| input[5 * id / 4] >> (5 * id % 4 * 8) & 255).collect();
    assert_eq!(run(&glsl(40, declarations, body), &input, 40), expected);
}

#[test]
fn atomics() {
    let body = "
        #define ORDER gl_ScopeQueueFamily, 0, 0
        if (local == 0) least = 0;
        barrier();
        atomicMin(least, int(x[id]), ORDER);
        atomicAdd(y[0], x[id], ORDER);
        atomicMax(y[1], x[id], ORDER);
        atomicXor(y[2], x[id], ORDER);
        atomicAdd(fy[3], 0.5 * id, ORDER);
        uint seen = atomicLoad(y[4], ORDER), expected;
        do {
            expected = seen;
            seen = atomicCompSwap(y[4], expected, expected + id, ORDER, 0, 0);
        } while (seen != expected);
        barrier();
        atomicStore(y[5], uint(least), ORDER);";
    let input = noise(40);
    let fold = |function: fn(u32, u32) -> u32| input.iter().copied().fold(0, function);
    let least = fold(|a, b| (a as i32).min(b as i32) as u32);
    let expected =
        [fold(u32::wrapping_add), fold(u32::max), fold(|a, b| a ^ b), 390f32.to_bits(), 780, least];
    assert_eq!(run(&glsl(40, "shared int least;", body), &input, 6), expected);
}
