//! Runs one workgroup of an expanded kernel, whose launch has been checked.
//!
//! A machine owns one thread's buffers. Once they have grown to fit, it allocates nothing.

use super::address::{Addresses, Space};
use super::audit::Watch;
use super::gemm::{Product, gemm, integer_gemm};
use super::memory::{Memory, load, pack, unpack};
use super::plan::overwritten;
use super::rearrange::{Tile, broadcast, butterfly, paste, slice, transpose};
use super::words::Words;
use super::{Launch, elementwise, length, vendor};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Access, Atomic, Binary, Block, Inst, Op, Source, Type, Value};
use tilekiln_ir::{Diagnostic, Element, Location, Numerics};

/// The most iterations of a loop that only its `Break` ends.
const MOST_ITERATIONS: i32 = 1 << 20;

/// Why a block was left. A `Diagnostic` is too large to pass on after every step.
enum Stop {
    /// An operation is not primitive.
    Stray,
    Break,
    Endless(Box<Location>),
}
use Stop::Stray;

type Result<E = Stop> = std::result::Result<(), E>;

/// The words of every value that is alive.
struct Tiles<'a> {
    launch: &'a Launch<'a>,
    buffers: Vec<Words>,
}

impl Tiles<'_> {
    fn buffer(&self, value: Value) -> usize {
        self.launch.plan.buffers[value.index()]
    }

    fn get(&self, value: Value) -> Tile<'_> {
        Tile { words: &self.buffers[self.buffer(value)], shape: self.launch.kernel.ty(value).shape }
    }

    /// Copies values to others of their types, which are in other buffers.
    fn copy(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().zip(to) {
            let (from, to) = (self.buffer(from), self.buffer(to));
            let mut out = std::mem::take(&mut self.buffers[to]);
            out.copy_from_slice(&self.buffers[from]);
            self.buffers[to] = out;
        }
    }

    /// As `copy`, for values whose buffers may then hold anything.
    fn hand_over(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().zip(to) {
            let (from, to) = (self.buffer(from), self.buffer(to));
            self.buffers.swap(from, to);
        }
    }
}

pub struct Machine<'a> {
    launch: &'a Launch<'a>,
    tiles: Tiles<'a>,
    scratch: [Words; 2],
    addresses: Addresses,
    workgroup: [u32; 3],
    /// `2 × M × N × K`, summed over the products that it has run.
    pub flops: u64,
    pub watch: Option<Watch>,
}

impl<'a> Machine<'a> {
    pub fn new(launch: &'a Launch<'a>) -> Self {
        let buffers = launch.plan.lengths.iter().map(|&length| Words::zeros(length)).collect();
        let (scratch, addresses, workgroup, flops, watch) = Default::default();
        let tiles = Tiles { launch, buffers };
        Machine { launch, tiles, scratch, addresses, workgroup, flops, watch }
    }

    /// Runs the workgroup of this number. The grid's first axis varies fastest.
    pub fn run(&mut self, number: u64, memory: &mut Memory) -> Result<Diagnostic> {
        let [width, height, _] = self.launch.grid.map(u64::from);
        let place = [number % width, number / width % height, number / width / height];
        self.workgroup = place.map(|coordinate| coordinate as u32);
        self.block(&self.launch.kernel.body, &[], memory).map_err(|stop| match stop {
            Stop::Endless(location) => Diagnostic::new(format!(
                "this loop of `{}` has not ended after {MOST_ITERATIONS} iterations",
                self.launch.kernel.signature.name
            ))
            .with_help("make its condition fail, or give it a count")
            .at(&location),
            Stop::Stray | Stop::Break => {
                Diagnostic::internal("the interpreter met an operation that is not primitive")
            }
        })
    }

    fn block(&mut self, block: &Block, results: &[Value], memory: &mut Memory) -> Result {
        for inst in &block.insts {
            self.inst(inst, memory)?;
            if let Some(watch) = &mut self.watch {
                watch.blame(&inst.location);
            }
        }
        if results.first().is_some_and(|first| self.launch.plan.handed_over.contains(first)) {
            self.tiles.hand_over(&block.yields, results);
        } else {
            self.tiles.copy(&block.yields, results);
        }
        Ok(())
    }

    fn inst(&mut self, Inst { results, op, location }: &Inst, memory: &mut Memory) -> Result {
        match op {
            Op::For { count, initial, body } => {
                // Carried values pass through the results, so that they may change places.
                self.tiles.copy(initial, results);
                let counter = self.tiles.buffer(body.params[0]);
                let count = self.tiles.get(*count).words[0] as i32;
                for iteration in 0..count {
                    if iteration == MOST_ITERATIONS && count == i32::MAX && body.breaks() {
                        return Err(Stop::Endless(location.clone().into()));
                    }
                    self.watch.iter_mut().for_each(|watch| watch.enter_loop(body.params[0]));
                    self.tiles.buffers[counter][0] = iteration as u32;
                    self.tiles.hand_over(results, &body.params[1..]);
                    match self.block(body, results, memory) {
                        Err(Stop::Break) => {
                            self.tiles.copy(&body.params[1..], results);
                            break;
                        }
                        outcome => outcome?,
                    }
                }
                Ok(())
            }
            Op::Break(condition) if self.tiles.get(*condition).words[0] != 0 => Err(Stop::Break),
            Op::Break(_) => Ok(()),
            Op::If { condition, then, otherwise } => {
                let holds = self.tiles.get(*condition).words[0] != 0;
                self.block(if holds { then } else { otherwise }, results, memory)
            }
            Op::Store(tensor, access, value) => {
                self.store(*tensor as usize, access, *value, memory);
                Ok(())
            }
            _ => {
                let (result, buffer) = (results[0], self.tiles.buffer(results[0]));
                let mut out = std::mem::take(&mut self.tiles.buffers[buffer]);
                if let Some(operand) = overwritten(op).filter(|&a| self.tiles.buffer(a) != buffer) {
                    let columns = self.launch.kernel.ty(result).shape[1] as usize;
                    broadcast(self.tiles.get(operand), &mut out, columns);
                }
                let done = self.compute(op, result, &mut out, memory);
                self.tiles.buffers[buffer] = out;
                done
            }
        }
    }

    /// Computes `result` in `out`, which starts as the operand that [`overwritten`] names.
    fn compute(&mut self, op: &Op, result: Value, out: &mut [u32], memory: &mut Memory) -> Result {
        let (kernel, tiles, [first, second]) = (self.launch.kernel, &self.tiles, &mut self.scratch);
        let Type { element, shape } = kernel.ty(result);
        let columns = shape[1] as usize;
        let spread = |value, scratch| tiles.get(value).spread(shape, scratch);
        let apply = |out: &mut [u32], b: &[u32], c: &[u32]| {
            elementwise::apply(kernel, op, out, b, c).then_some(()).ok_or(Stray)
        };
        match *op {
            Op::Constant(_, bits) => {
                out[0] = bits;
                elementwise::widen(element, out);
            }
            Op::Argument(number) => out[0] = self.launch.scalars[number as usize],
            Op::Workgroup(axis) => out[0] = self.workgroup[axis as usize],
            Op::Iota(..) => out.iter_mut().zip(0..).for_each(|(word, number)| *word = number),
            Op::Convert(..) if let Some(table) = self.launch.plan.tables.get(&result) => {
                elementwise::look_up(table, out);
            }
            Op::Unary(..) | Op::Convert(..) | Op::Bitcast(..) | Op::Requantise(..) => {
                apply(out, &[], &[])?;
            }
            Op::Binary(_, _, b) | Op::Compare(_, _, b) => apply(out, spread(b, first), &[])?,
            Op::Fma(_, b, c) | Op::Select(_, b, c) => {
                apply(out, spread(b, first), spread(c, second))?
            }
            Op::Broadcast(..) | Op::Reshape(..) => {}
            Op::Butterfly { tile, mask, run } => butterfly(tiles.get(tile), mask, run, out),
            Op::Transpose(a) => transpose(tiles.get(a), out),
            Op::Slice { tile, start, .. } => slice(tiles.get(tile), start, out, columns),
            Op::Concat(axis, ref parts) => {
                let mut start = [0; 2];
                for part in parts.iter().map(|&part| tiles.get(part)) {
                    paste(part, start, out, columns);
                    start[axis as usize] += part.shape[axis as usize];
                }
            }
            Op::Reduce(function, a, _) => self.reduce(function, a, result, out),
            Op::Gemm { a, b, step, .. } => {
                let adder = vendor::Adder::of(kernel.ty(a).element);
                let (a, b) = (tiles.get(a), tiles.get(b));
                let depth = a.shape[1] as usize;
                let product = Product { a: a.words, b: b.words, depth, step };
                match adder.filter(|_| self.launch.numerics == Numerics::Vendor) {
                    _ if element == Element::I32 => integer_gemm(&product, out),
                    Some(adder) => vendor::gemm(&product, adder, out),
                    None => gemm(&product, out, first),
                }
                self.flops += 2 * out.len() as u64 * depth as u64;
            }
            Op::Load(source, ref access) => self.load(source, access, element, out, memory),
            Op::Atomic(atomic, tensor, ref access, value) => {
                self.atomic(atomic, tensor as usize, access, value, out, memory);
            }
            Op::Store(..) | Op::For { .. } | Op::Break(_) | Op::If { .. } => return Err(Stray),
            Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => return Err(Stray),
        }
        Ok(())
    }

    /// Transposes the tile, so that each step of the fold is a vector operation on all rows.
    fn reduce(&mut self, function: Binary, tile: Value, result: Value, out: &mut [u32]) {
        let (Type { element, shape }, rows) = (self.launch.kernel.ty(tile), out.len());
        let columns = self.scratch[0].room(length(shape));
        transpose(self.tiles.get(tile), columns);
        for &[into, from] in &self.launch.plan.folds[&result] {
            let (before, after) = columns.split_at_mut(from * rows);
            let sums = &mut before[into * rows..][..rows];
            elementwise::binary(function, element, sums, &after[..rows]);
        }
        out.copy_from_slice(&columns[..rows]);
    }

    fn locate(&mut self, space: Space, access: &Access) {
        self.addresses.locate(space, access, |value| self.tiles.get(value));
    }

    fn locate_read(&mut self, tensor: usize, access: &Access) {
        self.locate(self.launch.space(tensor), access);
        if let Some(watch) = &mut self.watch {
            watch.read(tensor, &mut self.addresses);
        }
    }

    fn load(
        &mut self,
        source: Source,
        access: &Access,
        element: Element,
        out: &mut [u32],
        memory: &Memory,
    ) {
        let (launch, storage) = (self.launch, &Storage::RowMajor);
        let bytes = match source {
            Source::Tensor(tensor) => {
                self.locate_read(tensor as usize, access);
                memory.read(tensor as usize)
            }
            Source::Weight(weight) => {
                let extents = &launch.kernel.signature.weights[weight as usize].shape;
                self.locate(Space { extents, storage, strides: &[] }, access);
                launch.weights[weight as usize]
            }
            Source::Tile(tile) => {
                self.locate(
                    Space { extents: &launch.kernel.ty(tile).shape, storage, strides: &[] },
                    access,
                );
                let words = self.tiles.get(tile).words;
                out.fill(0);
                return self.addresses.for_each_run(|run| {
                    match &mut out[run.in_tile..][..run.length] {
                        [word] => *word = words[run.in_source],
                        to => to.copy_from_slice(&words[run.in_source..][..run.length]),
                    }
                });
            }
        };
        load(element, bytes, &mut self.addresses, out);
    }

    fn store(&mut self, tensor: usize, access: &Access, value: Value, memory: &mut Memory) {
        self.locate(self.launch.space(tensor), access);
        let element = self.launch.kernel.ty(value).element;
        let bits = self.scratch[0].room(length(access.shape));
        broadcast(self.tiles.get(value), bits, access.shape[1] as usize);
        elementwise::narrow(element, bits);
        let size = element.bytes() as usize;
        self.addresses.for_each_run(|run| {
            let place = run.in_source * size..(run.in_source + run.length) * size;
            if let Some(watch) = &mut self.watch {
                let (old, new) = (&memory.read(tensor)[place.clone()], &bits[run.in_tile..]);
                let changes = |n: usize| old[n * size..][..size] != new[n].to_le_bytes()[..size];
                watch.write(tensor, run, changes);
            }
            pack(size, &bits[run.in_tile..], memory.write(tensor, place));
        });
    }

    fn atomic(
        &mut self,
        atomic: Atomic,
        tensor: usize,
        access: &Access,
        value: Value,
        out: &mut [u32],
        memory: &mut Memory,
    ) {
        self.locate(self.launch.space(tensor), access);
        let element = self.launch.kernel.ty(value).element;
        let ([words, other], size) = (&mut self.scratch, element.bytes() as usize);
        let words = words.room(out.len());
        broadcast(self.tiles.get(value), words, access.shape[1] as usize);
        let expected = atomic.expected.map(|it| self.tiles.get(it).spread(access.shape, other));
        out.fill(0);
        // The places of one run are distinct, so it may be updated as a whole.
        self.addresses.for_each_run(|run| {
            let place = run.in_source * size..(run.in_source + run.length) * size;
            let old = &mut out[run.in_tile..][..run.length];
            let new = &mut words[run.in_tile..][..run.length];
            unpack(size, &memory.read(tensor)[place.clone()], old);
            elementwise::widen(element, old);
            if let Some(function) = atomic.update.function() {
                elementwise::binary(function, element, new, old);
            } else if let Some(expected) = expected {
                (0..run.length)
                    .filter(|&n| old[n] != expected[run.in_tile + n])
                    .for_each(|n| new[n] = old[n]);
            }
            if let Some(watch) = &mut self.watch {
                watch.update(tensor, run, |n| {
                    atomic.update.function().is_none() && old[n] != new[n]
                });
            }
            elementwise::narrow(element, new);
            pack(size, new, memory.write(tensor, place));
        });
    }
}
