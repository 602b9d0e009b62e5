//! The tensors as a workgroup sees them. Elements are little-endian.

use super::address::Addresses;
use super::elementwise;
use super::number::widen_e4m3;
use multiversion::target::match_target;
use std::ops::Range;
use tilekiln_ir::Element;

/// Writes that have not reached their tensors yet.
#[derive(Default)]
pub struct Log {
    /// The tensor and the bytes of each write, in order.
    places: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Log {
    /// Makes the writes, and forgets them.
    pub fn apply(&mut self, tensors: &mut [&mut [u8]]) {
        let mut rest = &self.bytes[..];
        for (tensor, place) in self.places.drain(..) {
            let (bytes, after) = rest.split_at(place.len());
            tensors[tensor][place].copy_from_slice(bytes);
            rest = after;
        }
        self.bytes.clear();
    }
}

/// Where loads come from and stores go.
pub enum Memory<'a, 'b> {
    /// One thread has the tensors to itself.
    Direct(&'a mut [&'b mut [u8]]),
    /// Threads share what they read, and each notes what it would write.
    Logged(&'a [&'b [u8]], &'a mut Log),
}

impl Memory<'_, '_> {
    pub fn read(&self, tensor: usize) -> &[u8] {
        match self {
            Memory::Direct(tensors) => tensors[tensor],
            Memory::Logged(tensors, _) => tensors[tensor],
        }
    }

    /// Room for the new bytes of `place`, all of which must be written.
    pub fn write(&mut self, tensor: usize, place: Range<usize>) -> &mut [u8] {
        match self {
            Memory::Direct(tensors) => &mut tensors[tensor][place],
            Memory::Logged(_, log) => {
                let start = log.bytes.len();
                log.bytes.resize(start + place.len(), 0);
                match log.places.last_mut() {
                    Some((last, run)) if *last == tensor && run.end == place.start => {
                        run.end = place.end;
                    }
                    _ => log.places.push((tensor, place)),
                }
                &mut log.bytes[start..]
            }
        }
    }
}

vectorised! {
    /// Fills `out` with the words at `addresses` in `bytes`, and with zeros where there is none.
    pub fn load(element: Element, bytes: &[u8], addresses: &mut Addresses, out: &mut [u32]) {
        if addresses.leaves_any_out() {
            out.fill(0);
        }
        let size = element.bytes() as usize;
        if element != Element::E4M3 {
            addresses.for_each_run(|run| {
                unpack(size, &bytes[run.in_source * size..], &mut out[run.in_tile..][..run.length]);
            });
            return elementwise::widen(element, out);
        }
        addresses.for_each_run(|run| {
            let (codes, out) = (&bytes[run.in_source..][..run.length], &mut out[run.in_tile..]);
            let done = match_target! {
                "x86_64+avx2+f16c" => {
                    use std::arch::x86_64::*;
                    // The fields of an E4M3, moved to an f16's places, give 1/256 of its value.
                    let [fields, nan, to_nan] = [0xbf80_u16 as i16, 0x3f80, 0x3f80 ^ 0x7e00];
                    let all = |bits| _mm256_set1_epi16(bits);
                    for (codes, out) in codes.as_chunks::<16>().0.iter().zip(out.as_chunks_mut::<16>().0) {
                        let moved = _mm256_slli_epi16::<7>(_mm256_cvtepi8_epi16(bytemuck::cast(*codes)));
                        let is_nan = _mm256_cmpeq_epi16(_mm256_and_si256(moved, all(nan)), all(nan));
                        let fix = _mm256_and_si256(is_nan, all(to_nan));
                        let [low, high] = bytemuck::cast(_mm256_xor_si256(_mm256_and_si256(moved, all(fields)), fix));
                        let widen = |halves| _mm256_mul_ps(_mm256_cvtph_ps(halves), _mm256_set1_ps(256.0));
                        *out = bytemuck::cast([widen(low), widen(high)]);
                    }
                    codes.len() / 16 * 16
                },
                _ => 0,
            };
            for (word, &code) in out[done..].iter_mut().zip(&codes[done..]) {
                *word = widen_e4m3(code.into());
            }
        });
    }
}

/// Fills `out` with the first elements of `bytes`, each of `size` bytes.
#[inline(always)]
pub fn unpack(size: usize, bytes: &[u8], out: &mut [u32]) {
    #[inline(always)]
    fn sized<const SIZE: usize>(bytes: &[u8], out: &mut [u32]) {
        for (word, element) in out.iter_mut().zip(bytes.as_chunks::<SIZE>().0) {
            let mut padded = [0; 4];
            padded[..SIZE].copy_from_slice(element);
            *word = u32::from_le_bytes(padded);
        }
    }
    match size {
        1 => sized::<1>(bytes, out),
        2 => sized::<2>(bytes, out),
        _ => sized::<4>(bytes, out),
    }
}

/// Fills `out` with the low `size` bytes of the first of `bits`.
#[inline]
pub fn pack(size: usize, bits: &[u32], out: &mut [u8]) {
    fn sized<const SIZE: usize>(bits: &[u32], out: &mut [u8]) {
        for (element, word) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(bits) {
            element.copy_from_slice(&word.to_le_bytes()[..SIZE]);
        }
    }
    match size {
        1 => sized::<1>(bits, out),
        2 => sized::<2>(bits, out),
        _ => sized::<4>(bits, out),
    }
}
