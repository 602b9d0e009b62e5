//! The graph: which kernels run each of the 71 blocks, and on what.

use super::{BLOCKS, BufferId, Launch, Options, Plan, Ports, Role, Tap, WeightSet, buffers};
use crate::nr::geometry::{Geometry, Rule, Size};
use tilekiln_runtime::Element;

/// The buffer of no bytes.
const NOTHING: BufferId = 0;
/// The blocks that end a level, and whose outputs the decoder merges.
const LAST_OF_LEVEL: [usize; 6] = [0, 4, 8, 14, 22, 30];
/// The blocks that start a level of the decoder.
const MERGING: [usize; 6] = [39, 48, 56, 62, 66, 70];
/// How far each phase moves the windows left and up.
const SHIFTS: [[u32; 2]; 4] = [[0, 0], [4, 4], [4, 0], [0, 4]];
/// The weights of the product that ends attention.
const PROJECTION: Renames = &[("matrix", "proj"), ("gain", "attn_skip")];

type Scalars = Vec<(&'static str, u32)>;
type Tensors = Vec<(&'static str, BufferId)>;
type Renames = &'static [(&'static str, &'static str)];

/// An activation in a buffer of its own.
#[derive(Clone, Copy)]
struct Array {
    buffer: BufferId,
    element: Element,
    size: Size,
    channels: u32,
}

struct Planner {
    plan: Plan,
    options: Options,
    /// The block that is being planned.
    block: usize,
    /// How many windowed blocks have run on the field, and on levels 0 to 4.
    phases: [usize; 6],
}

pub(super) fn plan(geometry: Geometry, options: Options) -> Plan {
    let Geometry { frame, field, .. } = geometry;
    let history_bytes = if options.has_history { 16 * frame.area() } else { 0 };
    let buffer_bytes = vec![0, 12 * field.area(), history_bytes, 8 * frame.area(), 12, 4];
    let ports = Ports { picture: 1, history: 2, result: 3, controls: 4, seed: 5 };
    let plan = Plan { geometry, buffer_bytes, ports, launches: vec![], taps: vec![] };
    let mut planner = Planner { plan, options, block: 0, phases: [0; 6] };

    let (out, mut x) = planner.first();
    let mut skips = vec![out];
    for block in 1..BLOCKS {
        planner.block = block;
        planner.tap(Role::In, x);
        let skip = if MERGING.contains(&block) { skips.pop() } else { None };
        skip.into_iter().for_each(|skip| planner.tap(Role::Skip, skip));
        let (out, down) = match (block, skip) {
            (39, Some(skip)) => (planner.upsample(x, skip), None),
            (70, Some(skip)) => {
                planner.last(x, skip);
                break;
            }
            (23..=30 | 40..=47, _) => planner.wide(x),
            (31..=38, _) => (planner.bottleneck(x), None),
            _ => planner.swin(x, skip),
        };
        planner.tap(Role::Out, out);
        x = down.unwrap_or(out);
        if down.is_some() {
            planner.tap(Role::Down, x);
            skips.push(out);
        }
    }
    buffers::share(planner.plan)
}

fn extents(size: Size) -> Scalars {
    vec![("height", size.height), ("width", size.width)]
}

fn buffer(array: Option<Array>) -> BufferId {
    array.map_or(NOTHING, |array| array.buffer)
}

impl Planner {
    fn typed_array(&mut self, element: Element, size: Size, channels: u32) -> Array {
        self.plan.buffer_bytes.push(size.area() * u64::from(channels * element.bytes()));
        Array { buffer: self.plan.buffer_bytes.len() - 1, element, size, channels }
    }

    fn array(&mut self, size: Size, channels: u32) -> Array {
        self.typed_array(Element::E4M3, size, channels)
    }

    fn like(&mut self, other: Array) -> Array {
        self.array(other.size, other.channels)
    }

    /// An array that holds level 5 in whole 4×4 tiles.
    fn tiled(&mut self, channels: u32) -> Array {
        self.array(self.plan.geometry.levels[5].map(|side| side.next_multiple_of(4)), channels)
    }

    fn tap(&mut self, role: Role, Array { buffer, element, size, channels }: Array) {
        self.plan.taps.push(Tap { block: self.block, role, buffer, element, size, channels });
    }

    fn launch(&mut self, kernel: &'static str, scalars: Scalars, tensors: Tensors) {
        self.launch_with(kernel, &[], scalars, tensors);
    }

    fn launch_with(
        &mut self,
        kernel: &'static str,
        renames: Renames,
        scalars: Scalars,
        tensors: Tensors,
    ) {
        let weights = WeightSet { block: self.block, renames };
        self.plan.launches.push(Launch { kernel, weights, scalars, tensors });
    }

    /// The extents and shift of the next windowed block at this depth, where 0 is the field.
    fn windows(&mut self, depth: usize, size: Size) -> Scalars {
        let is_unshifted = depth == 0 && self.plan.geometry.rule == Rule::Amd;
        let [x, y] = SHIFTS[if is_unshifted { 0 } else { self.phases[depth] % 4 }];
        self.phases[depth] += 1;
        [extents(size), vec![("shift_x", x), ("shift_y", y)]].concat()
    }

    /// The scalars that blocks 0 and 70 share.
    fn field_scalars(&mut self) -> Scalars {
        let Geometry { frame, field, .. } = self.plan.geometry;
        let Options { has_history, keeps_ends, .. } = self.options;
        let mut scalars = self.windows(0, field);
        scalars.extend([("frame_height", frame.height), ("frame_width", frame.width)]);
        scalars.extend([("has_history", has_history.into()), ("keeps", keeps_ends.into())]);
        scalars
    }

    /// Launches the kernel of blocks 0, 66 and 70, with what a block does not use left empty.
    fn launch_transition(&mut self, mut scalars: Scalars, mut tensors: Tensors) {
        const SCALARS: &str = "is_first is_last frame_height frame_width has_history keeps replays";
        const TENSORS: &str = "picture history controls seed replayed features coarse decoded \
                               skip out pooled kept_head result";
        fn complete<T: Copy>(given: &mut Vec<(&str, T)>, names: &'static str, value: T) {
            for name in names.split(' ') {
                if given.iter().all(|pair| pair.0 != name) {
                    given.push((name, value));
                }
            }
        }
        complete(&mut scalars, SCALARS, 0);
        complete(&mut tensors, TENSORS, NOTHING);
        self.launch("k_swin_var_32_true", scalars, tensors);
    }

    /// Block 0: its output, and that pooled.
    fn first(&mut self) -> (Array, Array) {
        let Geometry { field, levels, .. } = self.plan.geometry;
        let Options { reads_features, keeps_ends, forms, .. } = self.options;
        let Ports { picture, history, controls, seed, .. } = self.plan.ports;
        let [replayed, features] = [reads_features, keeps_ends]
            .map(|exists| exists.then(|| self.typed_array(Element::F16, field, 16)));
        let (out, pooled) = (self.array(field, 32), self.array(levels[0], 32));
        let mut scalars = self.field_scalars();
        scalars.push(("replays", reads_features.into()));
        let mut tensors = vec![("picture", picture), ("history", history)];
        tensors.extend([("controls", controls), ("seed", seed)]);
        tensors.extend([("replayed", buffer(replayed)), ("features", buffer(features))]);
        tensors.extend([("out", out.buffer), ("pooled", pooled.buffer)]);
        if forms.ends {
            scalars.retain(|scalar| !scalar.0.starts_with("shift"));
            self.launch("k_pre_block_1h_32_fp8", scalars, tensors);
        } else {
            scalars.push(("is_first", 1));
            self.launch_transition(scalars, tensors);
        }
        replayed.or(features).into_iter().for_each(|features| self.tap(Role::In, features));
        self.tap(Role::Out, out);
        self.tap(Role::Down, pooled);
        (out, pooled)
    }

    /// Block 70.
    fn last(&mut self, decoded: Array, skip: Array) {
        let Ports { picture, history, result, .. } = self.plan.ports;
        let head = self.options.keeps_ends.then(|| self.typed_array(Element::F16, skip.size, 4));
        let mut scalars = self.field_scalars();
        let mut tensors = vec![("picture", picture), ("history", history), ("result", result)];
        tensors.extend([("decoded", decoded.buffer), ("skip", skip.buffer)]);
        tensors.push(("kept_head", buffer(head)));
        if self.options.forms.ends {
            self.launch("k_post_block_1h_32_fp8", scalars, tensors);
        } else {
            scalars.push(("is_last", 1));
            self.launch_transition(scalars, tensors);
        }
        head.into_iter().for_each(|head| self.tap(Role::Out, head));
    }

    /// A block of up to 256 channels: its output, and that on the next level if it ends one.
    fn swin(&mut self, x: Array, skip: Option<Array>) -> (Array, Option<Array>) {
        let (input, coarse) = (skip.unwrap_or(x), skip.map(|_| x));
        let (out, level) = (self.like(input), (input.channels / 32).ilog2() as usize);
        let next = self.plan.geometry.levels[level + 1];
        let down = LAST_OF_LEVEL.contains(&self.block).then(|| self.array(next, 2 * out.channels));
        let mut scalars = self.windows(level + 1, out.size);
        let mut tensors = vec![("out", out.buffer)];
        if level == 0 && skip.is_some() {
            tensors.extend([("skip", input.buffer), ("coarse", x.buffer)]);
            self.launch_transition(scalars, tensors);
            return (out, None);
        }
        tensors.push(("x", input.buffer));
        if level == 0 && down.is_none() && self.options.forms.one_head {
            self.launch("k_swin_1h_32_fp8", scalars, tensors);
            return (out, None);
        }
        scalars.push(("pools", down.is_some().into()));
        tensors.push(("next", buffer(down)));
        if level > 0 {
            scalars.push(("merges", coarse.is_some().into()));
            tensors.push(("coarse", buffer(coarse)));
        }
        let kernels = [
            "k_swin_var_32_false",
            "k_swin_var_64_false",
            "k_swin_var_128_false",
            "k_swin_var_256_false",
        ];
        self.launch(kernels[level], scalars, tensors);
        (out, down)
    }

    /// A block of 512 channels.
    fn wide(&mut self, x: Array) -> (Array, Option<Array>) {
        const FEED_FORWARD: Renames = &[("matrix", "w3"), ("gain", "ffn_skip")];
        let [hidden, y, attended, out] = [(); 4].map(|()| self.like(x));
        let tokens = || vec![("tokens", x.size.area() as u32)];
        let [feed_forward, project, attend] = match self.options.forms.wide {
            true if self.block == 23 => ["k_ffwd_inpview", "k_conv_res", "k_qkv_attn"],
            true => ["k_ffwd", "k_conv_res", "k_qkv_attn"],
            false => ["k_ffwd2", "k_conv_res2", "k_qkv_attn2"],
        };
        let scalars = if feed_forward == "k_ffwd_inpview" { extents(x.size) } else { tokens() };
        self.launch(feed_forward, scalars, step(x, hidden));
        self.launch_with(project, FEED_FORWARD, tokens(), residual_step(hidden, x, y));
        let windows = self.windows(5, x.size);
        self.launch(attend, windows, step(y, attended));
        let mut tensors = residual_step(attended, y, out);
        if !LAST_OF_LEVEL.contains(&self.block) {
            self.launch_with(project, PROJECTION, tokens(), tensors);
            return (out, None);
        }
        let (pooled, tiled) = (self.tiled(512), self.tiled(1024));
        tensors.push(("pooled", pooled.buffer));
        self.launch_with("k_conv_res_views", PROJECTION, extents(x.size), tensors);
        self.launch(
            "k_final_head",
            vec![("tokens", tiled.size.area() as u32)],
            step(pooled, tiled),
        );
        let down = self.array(self.plan.geometry.levels[5], 1024);
        self.repack(tiled, down, true);
        (out, Some(down))
    }

    fn repack(&mut self, source: Array, destination: Array, to_tokens: bool) {
        let mut scalars = extents(self.plan.geometry.levels[5]);
        scalars.push(("to_tokens", to_tokens.into()));
        let tensors = vec![("source", source.buffer), ("destination", destination.buffer)];
        self.launch("k_repack", scalars, tensors);
    }

    /// One of blocks 31 to 38.
    fn bottleneck(&mut self, x: Array) -> Array {
        const FEED_FORWARD: Renames = &[("matrix", "w2"), ("gain", "ffn_skip")];
        let hidden = self.array(x.size, 4096);
        let [y, q, k, v, attended, out] = [(); 6].map(|()| self.like(x));
        let [expand, contract, project, attend] = match self.options.forms.bottleneck {
            true => ["k_expand", "k_conv_splitk", "k_qkv", "k_attention"],
            false => ["k_expand2", "k_contract2", "k_qkv2", "k_attention2"],
        };
        let tokens = ("tokens", x.size.area() as u32);
        let sliced = ("sliced", self.options.slices_sums.into());
        let heads = [("q", q.buffer), ("k", k.buffer), ("v", v.buffer)];
        self.launch(expand, vec![tokens], step(x, hidden));
        let scalars = vec![tokens, sliced, ("depth", 4096)];
        self.launch_with(contract, FEED_FORWARD, scalars, residual_step(hidden, x, y));
        self.launch(project, vec![tokens, sliced], [&heads[..], &[("x", y.buffer)]].concat());
        self.launch(attend, vec![tokens], [&heads[..], &[("out", attended.buffer)]].concat());
        let scalars = vec![tokens, sliced, ("depth", 1024)];
        self.launch_with(contract, PROJECTION, scalars, residual_step(attended, y, out));
        out
    }

    /// Block 39.
    fn upsample(&mut self, x: Array, skip: Array) -> Array {
        let (tiled, out) = (self.tiled(1024), self.like(skip));
        self.repack(x, tiled, false);
        let scalars = [extents(out.size), vec![("sliced", self.options.slices_sums.into())]];
        let tensors = [step(tiled, out), vec![("skip", skip.buffer)]];
        self.launch("k_dec_upsample", scalars.concat(), tensors.concat());
        out
    }
}

fn step(x: Array, out: Array) -> Tensors {
    vec![("x", x.buffer), ("out", out.buffer)]
}

fn residual_step(x: Array, residual: Array, out: Array) -> Tensors {
    [step(x, out), vec![("residual", residual.buffer)]].concat()
}
