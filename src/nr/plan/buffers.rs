//! Gives each array of a frame a buffer. Arrays share one only if no launch falls in both lives.

use super::{BufferId, Plan, Ports};

/// Turns a plan that has a buffer for each array into one that reuses buffers.
pub(super) fn share(mut plan: Plan) -> Plan {
    let lives = lives(&plan);
    let mut order: Vec<BufferId> = (0..lives.len()).collect();
    order.sort_by_key(|&array| std::cmp::Reverse(plan.buffer_bytes[array]));
    // The largest arrays come first, so a buffer is as large as its first array.
    let mut buffers: Vec<Vec<BufferId>> = Vec::new();
    let mut homes = vec![0; lives.len()];
    for array in order {
        let [first, last] = lives[array];
        let is_apart = |&other: &BufferId| lives[other][1] < first || last < lives[other][0];
        let free = buffers.iter().rposition(|arrays| arrays.iter().all(is_apart));
        homes[array] = free.unwrap_or(buffers.len());
        match free {
            Some(buffer) => buffers[buffer].push(array),
            None => buffers.push(vec![array]),
        }
    }
    plan.buffer_bytes = buffers.iter().map(|arrays| plan.buffer_bytes[arrays[0]]).collect();
    let tensors = plan.launches.iter_mut().flat_map(|launch| &mut launch.tensors);
    let taps = plan.taps.iter_mut().map(|tap| &mut tap.buffer);
    for array in tensors.map(|tensor| &mut tensor.1).chain(taps).chain(plan.ports.all()) {
        *array = homes[*array];
    }
    plan
}

/// The first and last launch that use each array. Ports and empty arrays never end.
fn lives(plan: &Plan) -> Vec<[usize; 2]> {
    let mut lives = vec![[usize::MAX, 0]; plan.buffer_bytes.len()];
    for (number, launch) in plan.launches.iter().enumerate() {
        for &(_, array) in &launch.tensors {
            lives[array] = [lives[array][0].min(number), number];
        }
    }
    let empty = (0..lives.len()).filter(|&array| plan.buffer_bytes[array] == 0);
    for array in empty.chain({ plan.ports }.all().map(|port| *port)) {
        lives[array] = [0, usize::MAX];
    }
    lives
}

impl Ports {
    fn all(&mut self) -> [&mut BufferId; 5] {
        let Ports { picture, history, result, controls, seed } = self;
        [picture, history, result, controls, seed]
    }
}
