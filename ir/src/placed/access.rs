//! Access maps: which elements of a value a region needs for each of its own.

use super::{BufferId, Kernel, Region, Sink, Storage};
use crate::lane::Role;
use crate::layout::{Input, Layout};
use crate::tile::{Axis, Op, Shape, Source, Value};
use rustc_hash::FxHashMap;

/// How one of a value's coordinates follows from the region's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Along {
    /// It is the region's own on this axis, plus so much.
    Offset(Axis, i32),
    /// It is a constant.
    Fixed,
    /// In some other way.
    Free,
}

/// How a value's coordinates follow from a region's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessMap {
    /// Its row and its column.
    pub along: [Along; 2],
    /// Whether the value has the region's shape, and is read in place.
    pub in_place: bool,
    /// The GEMM that takes it as an operand, which operand, and its axis that is K.
    pub operand: Option<(Value, Role, Axis)>,
}

impl AccessMap {
    /// Any element may be needed.
    pub const FREE: AccessMap =
        AccessMap { along: [Along::Free; 2], in_place: false, operand: None };

    /// Of a region's own tile.
    pub fn identity(shape: Shape) -> AccessMap {
        let along = Axis::BOTH.map(|axis| match shape[axis as usize] {
            1 => Along::Fixed,
            _ => Along::Offset(axis, 0),
        });
        AccessMap { along, in_place: true, operand: None }
    }

    /// Of the tile that a region writes to this storage.
    pub fn written_to(storage: &Storage, shape: Shape) -> AccessMap {
        let mut map = match storage {
            Storage::OperandsB(..) => AccessMap::FREE,
            _ => AccessMap::identity(shape),
        };
        if let Storage::OperandsA(_, mma) = storage
            && mma.chaining().is_none()
        {
            (map.along[1], map.in_place) = (Along::Free, false);
            // A lane may have other rows of A than it has of the product.
            let rows = |role| mma.layout(role).bases(Input::Lane).iter().map(|basis| basis[0]);
            if !rows(Role::A).eq(rows(Role::Accumulator)) && shape[0] > 1 {
                map.along[0] = Along::Free;
            }
        }
        map
    }

    /// Of an operand of a GEMM, with its axis that is K.
    pub fn operand_of(gemm: Value, k: Axis) -> AccessMap {
        let role = if k == Axis::Column { Role::A } else { Role::B };
        AccessMap { operand: Some((gemm, role, k)), ..AccessMap::FREE }
    }

    /// Whether a lane may need any element along some axis.
    pub fn is_free(self) -> bool {
        self.along.contains(&Along::Free)
    }

    /// Of an operand of shape `to`, which is repeated to the shape `from`.
    #[must_use]
    pub fn broadcast(mut self, from: Shape, to: Shape) -> AccessMap {
        self.in_place &= from == to;
        (0..2).filter(|&axis| to[axis] == 1).for_each(|axis| self.along[axis] = Along::Fixed);
        self
    }

    fn shifted(mut self, axis: Axis, by: i32) -> AccessMap {
        if let Along::Offset(_, offset) = &mut self.along[axis as usize] {
            *offset += by;
        }
        AccessMap { in_place: false, ..self }
    }

    /// Whether each lane of a region finds its elements in its own registers, if they hold a tile of
    /// this shape in the layout `held`.
    pub fn stays_in_lane(self, region: &Layout, held: &Layout, shape: Shape) -> bool {
        Axis::BOTH.into_iter().all(|axis| match self.along[axis as usize] {
            _ if shape[axis as usize] == 1 => true,
            Along::Fixed => held.is_local(axis),
            Along::Offset(own, offset) => {
                held.agrees(axis, region, own)
                    && (held.is_local(axis) || offset % held.period(axis) as i32 == 0)
            }
            Along::Free => false,
        })
    }

    /// Whether a region finds the partner of each element of a butterfly in the lane's own registers, or
    /// by a shuffle.
    pub fn reaches_partners(self, mask: u32, region: &Layout, kernel: &Kernel) -> bool {
        let (Along::Offset(axis, 0), false) = (self.along[1], self.is_free()) else { return false };
        let crosses =
            |input| region.bases(input).iter().any(|basis| basis[axis as usize] & mask != 0);
        !crosses(Input::Subgroup) && (kernel.can_shuffle() || !crosses(Input::Lane))
    }

    /// The operands of an operation whose result has this map and `shape`, each with its own map.
    /// A GEMM's A and B are left out, and a reduction is a serial one.
    pub fn through(
        self,
        op: &Op,
        shape: Shape,
        region: &Layout,
        kernel: &Kernel,
    ) -> Vec<(Value, AccessMap)> {
        let repeated = |value| {
            (value, AccessMap { operand: None, ..self }.broadcast(shape, kernel.shape(value)))
        };
        match *op {
            Op::Broadcast(tile, _) => vec![(tile, self.broadcast(shape, kernel.shape(tile)))],
            Op::Transpose(tile) => {
                let operand = self.operand.map(|(gemm, role, k)| (gemm, role, k.other()));
                let map =
                    AccessMap { along: [self.along[1], self.along[0]], in_place: false, operand };
                vec![(tile, map.broadcast(shape, kernel.shape(tile)))]
            }
            Op::Reshape(tile, _) | Op::Reduce(_, tile, _) => vec![(tile, AccessMap::FREE)],
            Op::Slice { tile, start, .. } => {
                vec![(
                    tile,
                    self.shifted(Axis::Row, start[0] as i32).shifted(Axis::Column, start[1] as i32),
                )]
            }
            Op::Butterfly { tile, mask, .. } if self.reaches_partners(mask, region, kernel) => {
                vec![(tile, AccessMap { in_place: false, operand: None, ..self })]
            }
            Op::Butterfly { tile, .. } => vec![(tile, AccessMap::FREE)],
            Op::Concat(axis, ref parts) => {
                let extents = parts.iter().map(|&part| kernel.shape(part)[axis as usize] as i32);
                let starts: Vec<i32> =
                    extents.scan(0, |end, n| Some(std::mem::replace(end, *end + n))).collect();
                // A part's registers are there only for slots that lie in it for every subgroup.
                let (mut map, mut own) = (self, axis);
                if let Along::Offset(of_region, _) = self.along[axis as usize] {
                    own = of_region;
                }
                if !region.is_local(own)
                    && starts.iter().any(|start| start % region.period(own) as i32 != 0)
                {
                    map.along[axis as usize] = Along::Free;
                }
                let part = |(&part, start): (&Value, i32)| {
                    (part, map.shifted(axis, -start).broadcast(shape, kernel.shape(part)))
                };
                parts.iter().zip(starts).map(part).collect()
            }
            Op::Load(Source::Tile(tile), ref access) => {
                access.operands().map(repeated).chain([(tile, AccessMap::FREE)]).collect()
            }
            Op::Gemm { c, .. } => vec![(c, self)],
            _ => op.operands().into_iter().map(repeated).collect(),
        }
    }
}

impl Region {
    /// The maps with which it needs each value that its sink and its own operations read. An operand
    /// that it reads as fragments from registers has none.
    pub fn access_maps(&self, kernel: &Kernel) -> FxHashMap<Value, Vec<AccessMap>> {
        let mut maps = FxHashMap::<Value, Vec<AccessMap>>::default();
        let identity = AccessMap::identity(self.shape);
        let mut found = match &self.sink {
            Sink::Write(..) if self.copied_operand(kernel).is_some() => vec![],
            Sink::Write(buffer, value) | Sink::Copy(buffer, value) | Sink::Part(buffer, value) => {
                vec![(*value, AccessMap::written_to(&kernel.buffer(*buffer).storage, self.shape))]
            }
            Sink::Store(inst, _) => identity.through(&inst.op, self.shape, &self.layout, kernel),
            Sink::Reduce(_, _, tile, _) => vec![(*tile, AccessMap { in_place: false, ..identity })],
            Sink::Yield(_) | Sink::Interior(_) => {
                self.sink.operands().into_iter().map(|it| (it, identity)).collect()
            }
        };
        let mut insts = self.insts.iter().rev();
        loop {
            for (value, map) in found.drain(..) {
                let known = maps.entry(value).or_default();
                known.extend(Some(map).filter(|map| !known.contains(map)));
            }
            let Some(inst) = insts.next() else { return maps };
            let result = inst.results[0];
            for map in maps.get(&result).into_iter().flatten() {
                found.extend(map.through(&inst.op, kernel.shape(result), &self.layout, kernel));
            }
            if let Op::Gemm { a, b, .. } = inst.op {
                for (value, role, k) in [(b, Role::B, Axis::Row), (a, Role::A, Axis::Column)] {
                    if self.held_operand(kernel, result, role, value).is_none() {
                        found.push((value, AccessMap::operand_of(result, k)));
                    }
                }
            }
        }
    }

    /// The buffer from which it reads an operand of `gemm` as fragments, if there is one.
    pub fn held_operand(
        &self,
        kernel: &Kernel,
        gemm: Value,
        role: Role,
        value: Value,
    ) -> Option<BufferId> {
        let wanted = Some((kernel.notes(gemm).mma.as_ref()?, role));
        let mut buffers =
            self.reads.iter().filter(|read| read.value == value).map(|read| read.buffer);
        buffers.find(|&buffer| kernel.buffer(buffer).storage.operand() == wanted)
    }

    /// The buffer of B fragments that it copies to another, if that is all it does.
    pub fn copied_operand(&self, kernel: &Kernel) -> Option<BufferId> {
        let (&Sink::Write(to, value), &[read]) = (&self.sink, &self.reads[..]) else { return None };
        let storage = &kernel.buffer(to).storage;
        let is_copy = read.value == value && matches!(storage, Storage::OperandsB(..));
        (is_copy && kernel.buffer(read.buffer).storage == *storage).then_some(read.buffer)
    }
}
