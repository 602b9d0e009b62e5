//! Small lane programs. Each lane reads slots of 16 bytes from one tensor, and writes its results
//! to slots of another.

use crate::{emulate, target};
use tilekiln_ir::abi::{Abi, ArgumentKind};
use tilekiln_ir::lane::{Address, Binary, Block, Function, Inst, Op, Scalar, Space, Type, Value};
use tilekiln_ir::{Element, Numerics, simulate};

pub const LANES: u32 = 128;
pub const WORKGROUPS: u32 = 4;
const SLOT_BYTES: u32 = 16;
const ROW_BYTES: u32 = LANES * WORKGROUPS * SLOT_BYTES;

pub struct Program {
    pub function: Function,
    /// The lane's number in its workgroup, and in the launch.
    pub local: Value,
    pub global: Value,
    inputs: Vec<u8>,
    outputs: Vec<(Type, String)>,
    random: u64,
}

impl Program {
    pub fn new(processor: &str, numerics: Numerics) -> Program {
        let (target, mut abi) = (target(processor), Abi::default());
        (abi.workgroup_lanes, abi.subgroup_lanes) = (LANES, Some(target.subgroup_lanes));
        let fields = [ArgumentKind::Tensor(0), ArgumentKind::Tensor(1), ArgumentKind::Scalar(0)];
        fields.into_iter().for_each(|kind| abi.push_argument(kind));
        let (name, types, arrays, body) = ("test".into(), vec![], vec![], vec![]);
        let function = Function { name, target, numerics, abi, types, arrays, body };
        let (local, global, inputs, outputs) = (Value(0), Value(0), vec![], vec![]);
        let mut p = Program { function, local, global, inputs, outputs, random: 1 };
        let [subgroup, lane, workgroup] =
            [Op::Subgroup, Op::Lane, Op::Workgroup(0)].map(|op| p.define(Scalar::B32, op));
        let first = p.with_number(Binary::Mul, subgroup, target.subgroup_lanes);
        p.local = p.binary(Binary::Add, first, lane);
        let first = p.with_number(Binary::Mul, workgroup, LANES);
        p.global = p.binary(Binary::Add, first, p.local);
        p
    }

    pub fn value(&mut self, ty: impl Into<Type>) -> Value {
        self.function.types.push(ty.into());
        Value(self.function.types.len() as u32 - 1)
    }

    pub fn define(&mut self, ty: impl Into<Type>, op: Op) -> Value {
        let value = self.value(ty);
        self.function.body.push(Inst { result: Some(value), op });
        value
    }

    pub fn effect(&mut self, op: Op) {
        self.function.body.push(Inst { result: None, op });
    }

    pub fn block(&mut self, fill: impl FnOnce(&mut Program)) -> Block {
        let outer = std::mem::take(&mut self.function.body);
        fill(self);
        std::mem::replace(&mut self.function.body, outer)
    }

    pub fn number(&mut self, bits: u32) -> Value {
        self.define(Scalar::B32, Op::Constant(bits))
    }

    pub fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Value {
        self.define(self.function.ty(a), Op::Binary(binary, a, b))
    }

    pub fn with_number(&mut self, binary: Binary, a: Value, b: u32) -> Value {
        let b = self.number(b);
        self.binary(binary, a, b)
    }

    fn next(&mut self) -> u32 {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.random >> 32) as u32
    }

    /// Random bits, with many floats at the edges of E4M3, f16 and the integers.
    fn sample(&mut self, scalar: Scalar) -> u32 {
        const EDGES: [f64; 12] = [
            0.0, 1.0625001, 448.0, 466.0, 9.765625e-4, 9.76563e-4, 3e-7, 65520.0, 2.5, 3e9,
            f64::INFINITY, f64::NAN,
        ];
        let Some(element) = float_element(scalar) else { return self.next() };
        let sign = if self.next() & 1 == 0 { 1.0 } else { -1.0 };
        element.encode(match EDGES.get(self.next() as usize % 32) {
            Some(edge) => sign * edge,
            None => sign * f64::from(self.next()) / f64::from(1 << (self.next() % 12 + 19)),
        })
    }

    fn slot(&mut self, field: u32, row: usize) -> Address {
        let offset_bytes = self.with_number(Binary::Mul, self.global, SLOT_BYTES);
        Address { space: Space::Global(field), offset_bytes, constant_bytes: row as u32 * ROW_BYTES }
    }

    /// A new row of the input, whose components are what `component` gives.
    pub fn input_slot(
        &mut self,
        scalar: Scalar,
        component: impl Fn(&mut Program, Scalar) -> u32,
    ) -> Address {
        let row = self.inputs.len() / ROW_BYTES as usize;
        for _ in 0..ROW_BYTES / scalar.bytes() {
            let bits = component(self, scalar).to_le_bytes();
            self.inputs.extend(&bits[..scalar.bytes() as usize]);
        }
        self.slot(0, row)
    }

    pub fn guarded_input(&mut self, ty: impl Into<Type>, guard: Option<Value>) -> Value {
        let ty = ty.into();
        let slot = self.input_slot(ty.scalar(), Program::sample);
        self.define(ty, Op::Load(slot, guard))
    }

    pub fn input(&mut self, ty: impl Into<Type>) -> Value {
        self.guarded_input(ty, None)
    }

    pub fn output_slot(&mut self, ty: Type, label: String) -> Address {
        self.outputs.push((ty, label));
        self.slot(1, self.outputs.len() - 1)
    }

    pub fn guarded_output(&mut self, value: Value, guard: Option<Value>) {
        let ty = self.function.ty(value);
        let source = self.function.body.iter().find(|inst| inst.result == Some(value));
        let slot = self.output_slot(ty, format!("{ty:?} of {:?}", source.map(|inst| &inst.op)));
        self.effect(Op::Store(slot, value, guard));
    }

    pub fn output(&mut self, ty: impl Into<Type>, op: Op) {
        let value = self.define(ty, op);
        self.guarded_output(value, None);
    }

    /// The outputs of the code object.
    pub fn emulated(&self) -> Vec<u8> {
        self.run(emulate)
    }

    fn run(&self, device: Device) -> Vec<u8> {
        let mut outputs = vec![0x11; self.outputs.len() * ROW_BYTES as usize];
        let tensors: &mut [&mut [u8]] = &mut [&mut self.inputs.clone(), &mut outputs];
        let ran = device(&self.function, [WORKGROUPS, 1, 1], &[3], tensors, &[]);
        ran.unwrap_or_else(|error| panic!("{}: {error}", self.function.target.name));
        outputs
    }

    /// Compares the code object with the simulator. Floats are compared as numbers.
    pub fn check(&self, agree: impl Fn(Scalar, f64, f64) -> bool) {
        let (expected, found) = (self.run(simulate::run), self.emulated());
        let rows = expected.chunks(ROW_BYTES as usize).zip(found.chunks(ROW_BYTES as usize));
        for ((ty, label), (expected, found)) in self.outputs.iter().zip(rows) {
            let scalar = ty.scalar();
            let pairs = numbers(scalar, expected).zip(numbers(scalar, found));
            for (index, (expected, found)) in pairs.enumerate() {
                let name = self.function.target.name;
                let same = expected == found || expected.is_nan() && found.is_nan();
                let is_right = same || agree(scalar, expected, found);
                assert!(is_right, "{name}: {label}: {found} at {index}, not {expected}");
            }
        }
    }

    pub fn check_equal(&self) {
        self.check(|_, _, _| false);
    }
}

type Device =
    fn(&Function, [u32; 3], &[u32], &mut [&mut [u8]], &[u8]) -> Result<(), tilekiln_ir::Diagnostic>;

fn float_element(scalar: Scalar) -> Option<Element> {
    match scalar {
        Scalar::F16 => Some(Element::F16),
        Scalar::F32 => Some(Element::F32),
        _ => None,
    }
}

fn numbers(scalar: Scalar, bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks(scalar.bytes() as usize).map(move |bytes| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
        float_element(scalar).unwrap_or(Element::U32).decode(bits)
    })
}
