//! Conversions and bit casts. A float that does not fit its integer type gives poison.

use rspirv::spirv::{Decoration, FPRoundingMode, Op};

use super::decoder::{Decoder, Span};
use super::number::{Codec, POISON, low_bits, signed};
use super::parse::Instruction;
use super::{Number, ensure, fail};
use crate::float::F16;
use crate::{Class, Result};

/// The f32 from which an f16 was rounded.
#[derive(Clone, Copy)]
pub(super) struct Narrowing {
    row: usize,
    /// The id of the f32's matrix type, if it is in a matrix.
    matrix: Option<u32>,
    exact: bool,
}

impl Decoder<'_> {
    pub fn conversion(&mut self, i: &Instruction) -> Result<()> {
        let from = || Ok(self.operand(i, 0)?.ty.number);
        let to = || Ok(self.ty(i.ty)?.number);
        match i.place.op {
            Op::Bitcast => self.bitcast(i),
            Op::ConvertUToPtr | Op::ConvertPtrToU if from()? == to()? => self.bitcast(i),
            Op::UConvert | Op::ConvertUToPtr | Op::ConvertPtrToU => self.convert(i, |a| a),
            Op::SConvert => {
                let bits = from()?.bits();
                self.convert(i, move |a| signed(a, bits) as u64)
            }
            Op::ConvertUToF if to()? == Number::F32 => {
                self.convert(i, |a| (a as f32).to_bits().into())
            }
            Op::ConvertSToF if to()? == Number::F32 => {
                let bits = from()?.bits();
                self.convert(i, move |a| (signed(a, bits) as f32).to_bits().into())
            }
            Op::ConvertUToF => self.round(i, |a| a as f64),
            Op::ConvertSToF => {
                let bits = from()?.bits();
                self.round(i, move |a| signed(a, bits) as f64)
            }
            Op::ConvertFToU | Op::ConvertFToS => {
                let (codec, size) = (from()?.codec()?, 2f64.powi(to()?.bits() as i32));
                let least = if i.place.op == Op::ConvertFToS { -size / 2.0 } else { 0.0 };
                self.convert(i, move |a| match codec.decode(a).trunc() {
                    whole if (least..least + size).contains(&whole) => whole as i128 as u64,
                    _ => POISON,
                })
            }
            Op::FConvert => self.convert_float(i),
            Op::QuantizeToF16 => self.convert(i, |a| {
                let half = F16.encode(Codec::F32.decode(a));
                let flushed = if half & 0x7c00 == 0 { half & 0x8000 } else { half };
                F16.decode(flushed).to_bits().into()
            }),
            _ => self.integer(i),
        }
    }

    fn convert(
        &mut self,
        i: &Instruction,
        function: impl Fn(u64) -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        let (source, result) = (self.operand(i, 0)?, self.result(i)?);
        let sources = [source.span(); 3];
        self.map_into(i, Some(Class::Conversion), result.span(), sources, move |a, _, _| {
            function(a)
        })?;
        match source.ty.fragment() {
            Ok(layout) => self.rearrange(i, result.row, layout.clone()),
            Err(_) => Ok(()),
        }
    }

    /// Rounds `value` of the operand to the result's type, as the decorations say.
    fn round(
        &mut self,
        i: &Instruction,
        value: impl Fn(u64) -> f64 + Send + Sync + 'static,
    ) -> Result<()> {
        let decoration = |decoration| self.module.decoration(i.place.id, decoration);
        let saturates =
            decoration(Decoration::SaturatedToLargestFloat8NormalConversionEXT).is_some();
        let mode = decoration(Decoration::FPRoundingMode).and_then(FPRoundingMode::from_u32);
        match (self.ty(i.ty)?.number.codec()?, mode.unwrap_or(FPRoundingMode::RTE), saturates) {
            (codec, FPRoundingMode::RTE, false) => self.convert(i, move |a| codec.encode(value(a))),
            (Codec::Small(format, _), FPRoundingMode::RTE, true) => {
                self.convert(i, move |a| format.encode_saturating(value(a)).into())
            }
            (Codec::Small(format, _), FPRoundingMode::RTZ, false) => {
                self.convert(i, move |a| format.encode_toward_zero(value(a)).into())
            }
            (_, mode, _) => fail(format!("this conversion with rounding {mode:?} is not emulated")),
        }
    }

    fn convert_float(&mut self, i: &Instruction) -> Result<()> {
        let (source, ty) = (self.operand(i, 0)?, self.ty(i.ty)?);
        let exact = self.module.decoration(i.place.id, Decoration::NoContraction).is_some()
            || self.module.decoration(i.place.id, Decoration::FPFastMathMode) == Some(0);
        if (source.ty.number, ty.number) == (Number::F16, Number::F32) {
            let matrix = ty.is_matrix().then_some(ty.id);
            let original = |row| {
                let narrowing = self.narrowings.get(&row)?;
                (narrowing.matrix == matrix && !(narrowing.exact && exact)).then_some(narrowing.row)
            };
            if let Some(rows) = source.rows().map(original).collect::<Option<Vec<_>>>() {
                let result = self.result(i)?;
                return self.copy(i, None, &result, rows);
            }
        }
        let codec = source.ty.number.codec()?;
        self.round(i, move |a| codec.decode(a))?;
        if (source.ty.number, ty.number) == (Number::F32, Number::F16) {
            let matrix = source.ty.is_matrix().then_some(source.ty.id);
            let narrowings = source.rows().map(|row| Narrowing { row, matrix, exact });
            self.narrowings.extend(self.value(i.place.id)?.rows().zip(narrowings));
        }
        Ok(())
    }

    fn bitcast(&mut self, i: &Instruction) -> Result<()> {
        let source = self.operand(i, 0)?;
        let (from, to) = (source.ty.number.bits(), self.ty(i.ty)?.number.bits());
        match source.ty.fragment() {
            Ok(layout) => self.rearrange(i, source.row, layout.clone()),
            Err(_) if from == to => self.alias(i, &source),
            Err(_) => {
                let result = self.result(i)?.span();
                self.repack(i, source.span(), result)
            }
        }
    }

    /// Copies bits between components of different widths. Lower components are lower bits.
    fn repack(&mut self, i: &Instruction, source: Span, target: Span) -> Result<()> {
        let [from, to] = [source, target].map(|span| span.mask.count_ones() as usize);
        ensure!(
            from * source.rows == to * target.rows,
            "the operand and the result differ in size"
        );
        let (piece, piece_mask) = (from.min(to), low_bits(from.min(to) as u64));
        self.emit(i, None, move |context| {
            for bit in (0..to * target.rows).step_by(piece) {
                let (row, down, up) = (target.row + bit / to, bit % from, bit % to);
                let (source, so_far) = (context.row(source.row + bit / from), context.row(row));
                let kept = low_bits(up as u64);
                context.set(row, |lane| {
                    so_far[lane].get() & kept | (source[lane].get() >> down & piece_mask) << up
                });
            }
            Ok(())
        })
    }
}
