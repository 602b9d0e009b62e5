//! Integer division by a constant, for which `ptxas` emits its general routine of some twenty
//! instructions. The multipliers are those of Granlund and Montgomery, "Division by Invariant
//! Integers using Multiplication" (1994), sections 4 and 5.

use crate::Selector;
use crate::registers::{Register, Width};
use crate::statement::Operand;
use tilekiln_ir::lane::Value;

impl Selector<'_> {
    /// The bits of `divisor` are neither 0 nor 1.
    pub fn divide_by_constant(&mut self, result: Value, a: Value, divisor: u32, signed: bool) {
        let a = self.held(a, Width::Word);
        let quotient = if signed {
            self.signed_quotient(a, divisor as i32)
        } else {
            self.unsigned_quotient(a, divisor)
        };
        self.define(result, &[quotient]);
    }

    fn step(&mut self, opcode: &str, a: Register, b: impl Into<Operand>) -> Register {
        let to = self.register(Width::Word);
        self.put(opcode, to, [a.into(), b.into()]);
        to
    }

    fn unsigned_quotient(&mut self, a: Register, divisor: u32) -> Register {
        let shift = divisor.ilog2();
        if divisor.is_power_of_two() {
            return self.step("shr.u32", a, shift);
        }
        let (power, divisor) = (1u128 << (32 + shift), u128::from(divisor));
        let multiplier = power.div_ceil(divisor);
        let scaled = if multiplier * divisor - power <= 1 << shift {
            self.step("mul.hi.u32", a, multiplier as u32)
        } else {
            // The multiplier needs 33 bits. Its top one adds `a`, halved so that the sum fits.
            let low_bits = (2 * power).div_ceil(divisor) as u32;
            let high = self.step("mul.hi.u32", a, low_bits);
            let rest = self.step("sub.s32", a, high);
            let half = self.step("shr.u32", rest, 1);
            self.step("add.s32", half, high)
        };
        self.step("shr.u32", scaled, shift)
    }

    fn signed_quotient(&mut self, a: Register, divisor: i32) -> Register {
        let size = divisor.unsigned_abs();
        let shift = size.next_power_of_two().ilog2().max(1) - 1;
        let multiplier = ((1u64 << (32 + shift)) / u64::from(size) + 1) as u32;
        let scaled = self.register(Width::Word);
        self.put("mad.hi.s32", scaled, [a.into(), multiplier.into(), a.into()]);
        let (floor, sign) = (self.step("shr.s32", scaled, shift), self.step("shr.s32", a, 31));
        if divisor < 0 {
            self.step("sub.s32", sign, floor)
        } else {
            self.step("sub.s32", floor, sign)
        }
    }
}
