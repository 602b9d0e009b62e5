//! Runs a launch as the command processor would, from LLVM's "Initial Kernel Execution State".
//!
//! Registers, shared memory and scratch start poisoned. A workgroup's waves run one after another
//! from barrier to barrier, and the order flips between workgroups, so a missing barrier shows.

use super::code_object::{CodeObject, Metadata};
use super::decode::{self, Instruction};
use super::fail;
use super::llvm::Listed;
use super::operation::Slots;
use super::processor::Family;
use super::wave::{
    ARGUMENTS_BASE, EXEC, IMAGE_BASE, Machine, PACKET_BASE, POISON, ROWS, SATURATION_BIT, SCC,
    SCRATCH_BASE, State, TTMP, Wave,
};
use crate::{Counts, Error, Kernel, Launch, MatrixSums, Memory, Result};

const MAX_SHARED_BYTES: u64 = 64 << 10;
const MAX_SCRATCH_BYTES: u32 = 256 << 10;

/// A wave that runs this many instructions is taken to be in an endless loop.
const MAX_WAVE_INSTRUCTIONS: u64 = if cfg!(test) { 1 << 16 } else { 1 << 30 };

/// A kernel of a code object, decoded and ready to run.
pub struct Program {
    name: String,
    object: CodeObject,
    listing: Vec<Listed>,
    addresses: Vec<u64>,
    instructions: Vec<Instruction>,
    sums: MatrixSums,
}

impl Program {
    pub(super) fn new(name: &str, object: CodeObject, listing: Vec<Listed>) -> Result<Program> {
        let addresses: Vec<_> =
            listing.iter().map(|line| IMAGE_BASE + line.offset as u64).collect();
        let instructions = decode::decode(&listing, &addresses, object.family)?;
        let sums = MatrixSums::default();
        Ok(Program { name: name.to_owned(), object, listing, addresses, instructions, sums })
    }

    /// The same kernel, whose matrix instructions add in this way.
    #[must_use]
    pub fn with_sums(self, sums: MatrixSums) -> Program {
        Program { sums, ..self }
    }

    /// The processor that the code object is for, such as `gfx1201`.
    pub fn processor(&self) -> &'static str {
        self.object.processor
    }

    fn shared_bytes(&self, launch: &Launch<'_>) -> u64 {
        u64::from(self.object.descriptor.shared_bytes) + u64::from(launch.dynamic_shared_bytes)
    }

    /// Returns the number of lanes in a workgroup.
    fn check(&self, launch: &Launch<'_>) -> Result<usize> {
        let (metadata, workgroup) = (&self.object.metadata, launch.workgroup.map(u64::from));
        let lanes = workgroup.into_iter().fold(1, u64::saturating_mul);
        let most = metadata.max_workgroup_lanes.min(1024);
        if !(1..=most).contains(&lanes) {
            fail!("the workgroup has {lanes} lanes, and the kernel allows 1 to {most}");
        }
        if let Some(required) = metadata.required_workgroup.as_ref().filter(|r| **r != workgroup) {
            fail!("the workgroup is {workgroup:?}, and the kernel requires {required:?}");
        }
        if self.object.family == Family::Rdna4 && launch.grid[1].max(launch.grid[2]) > 1 << 16 {
            fail!("the grid is {:?}, and RDNA4 has 16 bits for y and for z", launch.grid);
        }
        let (given, needed) = (launch.arguments.len(), metadata.explicit_bytes);
        if given < needed {
            fail!("the launch has {given} bytes of arguments, and the kernel reads {needed}");
        }
        let (shared, scratch) = (self.shared_bytes(launch), self.object.descriptor.scratch_bytes);
        if shared > MAX_SHARED_BYTES {
            fail!("{shared} bytes of shared memory exceed the limit of {MAX_SHARED_BYTES}");
        }
        if scratch > MAX_SCRATCH_BYTES {
            fail!("{scratch} bytes of scratch for each lane exceed {MAX_SCRATCH_BYTES}");
        }
        Ok(lanes as usize)
    }

    fn launch(&self, launch: &Launch<'_>, memory: &mut Memory) -> Result<Counts> {
        let (size, lanes) = (self.check(launch)?, self.object.family.lanes());
        let scratch_bytes = self.object.descriptor.scratch_bytes.next_multiple_of(4) as usize;
        let mut waves: Vec<_> =
            (0..size.div_ceil(lanes)).map(|_| Wave::new(lanes, scratch_bytes)).collect();
        let mut machine = Machine {
            memory,
            image: &self.object.image,
            addresses: &self.addresses,
            arguments: argument_segment(&self.object.metadata, launch),
            packet: dispatch_packet(launch),
            shared: vec![0; self.shared_bytes(launch) as usize],
            counts: Counts::default(),
            sums: self.sums,
            slots: Box::new([Slots::EMPTY; 2]),
        };
        let mut order: Vec<_> = (0..waves.len()).collect();
        for workgroup in launch.workgroups() {
            poison(&mut machine.shared);
            for (index, wave) in waves.iter_mut().enumerate() {
                self.start_scalars(wave, workgroup, index)?;
                self.start_lanes(wave, launch.workgroup, index * lanes..size);
            }
            let mut budgets = vec![MAX_WAVE_INSTRUCTIONS; waves.len()];
            while waves.iter().any(|wave| wave.state != State::Ended) {
                for &index in &order {
                    self.resume(&mut waves[index], &mut machine, &mut budgets[index]).map_err(
                        |cause| Error(format!("workgroup {workgroup:?}, wave {index}, {cause}")),
                    )?;
                }
            }
            order.reverse();
        }
        Ok(machine.counts)
    }

    /// Runs a wave to its next barrier or its end.
    fn resume(&self, wave: &mut Wave, machine: &mut Machine<'_>, budget: &mut u64) -> Result<()> {
        if wave.state == State::AtBarrier {
            wave.state = State::Running;
        }
        while wave.state == State::Running {
            let index = wave.next;
            let Some(instruction) = self.instructions.get(index) else {
                fail!("execution ran past the last instruction");
            };
            let locate = |cause| decode::locate(&self.listing, index, &cause);
            *budget = budget.checked_sub(1).ok_or_else(|| {
                locate(Error(format!("still looping after {MAX_WAVE_INSTRUCTIONS} instructions")))
            })?;
            wave.next += 1;
            machine.counts.record(instruction.class);
            (instruction.action)(wave, machine).map_err(locate)?;
        }
        Ok(())
    }

    /// Arguments are never preloaded: a kernel that asks for that starts with code to load them.
    fn start_scalars(&self, wave: &mut Wave, workgroup: [u32; 3], index: usize) -> Result<()> {
        let descriptor = &self.object.descriptor;
        let (resources1, resources2) = (descriptor.resources1, descriptor.resources2);
        (wave.next, wave.state, wave.relative) = (0, State::Running, 0);
        wave.scalars.fill(POISON);
        wave.set(SCC, true, 0);
        wave.set_mode(resources1 >> 12 & 0xff | (resources1 >> 26 & 1) << SATURATION_BIT)?;
        let address = |base: u64| [base as u32, (base >> 32) as u32];
        let user: [&[u32]; 7] = [
            &[0, address(SCRATCH_BASE)[1], u32::MAX, 0],
            &address(PACKET_BASE),
            &[POISON; 2],
            &address(ARGUMENTS_BASE),
            &[0; 2],
            &[0; 2],
            &[descriptor.scratch_bytes],
        ];
        let enabled = (0..user.len()).filter(|bit| descriptor.properties >> bit & 1 == 1);
        fill(&mut wave.scalars, enabled.flat_map(|bit| user[bit]).copied());
        let [x, y, z] = workgroup;
        if self.object.family == Family::Rdna4 {
            fill(&mut wave.scalars[TTMP + 7..], [y | z << 16, (index as u32) << 25, x]);
            return Ok(());
        }
        // After the workgroup's coordinates come its description and the wave's scratch offset.
        let system = [(7, x), (8, y), (9, z), (10, (index as u32) << 20), (0, 0)];
        let enabled = system.into_iter().filter(|(bit, _)| resources2 >> bit & 1 == 1);
        let first = (resources2 >> 1 & 31) as usize;
        fill(&mut wave.scalars[first..], enabled.map(|(_, value)| value));
        Ok(())
    }

    /// `members` runs from the wave's first lane in the workgroup to the workgroup's size.
    fn start_lanes(&self, wave: &mut Wave, [nx, ny, _]: [u32; 3], members: std::ops::Range<usize>) {
        wave.vectors[..self.object.metadata.vector_rows.min(ROWS)].fill([POISON; 64]);
        poison(&mut wave.scratch);
        wave.set(EXEC, true, u64::MAX >> (64 - members.len().min(wave.lanes)));
        let axes = (self.object.descriptor.resources2 >> 11 & 3) as usize + 1;
        for (lane, member) in members.take(wave.lanes).enumerate() {
            let member = member as u32;
            let position = [member % nx, member / nx % ny, member / nx / ny];
            let position = position.into_iter().take(axes).enumerate();
            if matches!(self.object.family, Family::Vega | Family::Rdna2) {
                position.for_each(|(axis, value)| wave.vectors[axis][lane] = value);
            } else {
                wave.vectors[0][lane] = position.map(|(axis, value)| value << (10 * axis)).sum();
            }
        }
    }
}

impl Kernel for Program {
    fn argument_bytes(&self) -> usize {
        self.object.metadata.explicit_bytes
    }

    fn run(&self, launch: &Launch<'_>, memory: &mut Memory) -> Result<Counts> {
        self.launch(launch, memory).map_err(|cause| Error(format!("{}: {cause}", self.name)))
    }
}

fn fill<T>(places: &mut [T], values: impl IntoIterator<Item = T>) {
    places.iter_mut().zip(values).for_each(|(place, value)| *place = value);
}

fn poison(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(POISON.to_le_bytes());
    fill(rest, POISON.to_le_bytes());
}

/// The caller's arguments and the driver's. LLVM widens loads, so the segment has a margin.
fn argument_segment(metadata: &Metadata, launch: &Launch<'_>) -> Vec<u8> {
    let mut segment = vec![0; metadata.segment_bytes.next_multiple_of(16) + 64];
    poison(&mut segment);
    fill(&mut segment[..metadata.explicit_bytes], launch.arguments.iter().copied());
    for (kind, place) in &metadata.hidden {
        let (stem, last) = kind.rsplit_once('_').unwrap_or_default();
        let value = match (stem, ["x", "y", "z"].iter().position(|&axis| axis == last)) {
            ("block_count", Some(axis)) => launch.grid[axis],
            ("group_size", Some(axis)) => launch.workgroup[axis],
            ("remainder" | "global_offset", Some(_)) => 0,
            _ if kind == "grid_dims" => 3,
            _ if kind == "dynamic_lds_size" => launch.dynamic_shared_bytes,
            _ => continue,
        };
        fill(&mut segment[place.clone()], u64::from(value).to_le_bytes());
    }
    segment
}

/// The start of an `hsa_kernel_dispatch_packet_t`: the workgroup's size, and the grid's in lanes.
fn dispatch_packet(launch: &Launch<'_>) -> Vec<u8> {
    let [x, y, z] = launch.workgroup;
    let grid = (0..3).map(|axis| launch.grid[axis].wrapping_mul(launch.workgroup[axis]));
    [3 << 16, x | y << 16, z].into_iter().chain(grid).flat_map(u32::to_le_bytes).collect()
}
