//! Moves weights between their three forms: a weight image, row-major tensors, and the packed
//! weights that one binary reads.
//!
//! A signature and an ABI may come from a manifest on disk, so nothing in them is trusted: every
//! size and offset is checked before any byte moves. No value changes, and padding is zero.

use crate::abi::{Abi, PackedWeight};
use crate::signature::{Signature, TENSOR_BYTES_LIMIT, Weight};
use crate::storage::BlockLayout;
use crate::{Diagnostic, Element, input};

/// The most padding that may follow the last of the packed weights.
const MOST_TRAILING_BYTES: u64 = 4096;

/// The packed weights that `abi` describes, from row-major `weights` in the signature's order. The
/// signature has gained the prepared ones.
pub fn pack_weights(
    signature: &Signature,
    abi: &Abi,
    weights: &[&[u8]],
) -> Result<Vec<u8>, Diagnostic> {
    if weights.len() != signature.weights.len() {
        let (name, wanted, given) = (&signature.name, signature.weights.len(), weights.len());
        return Err(Diagnostic::new(format!("`{name}` takes {wanted} weights, not {given}")));
    }
    for (weight, data) in signature.weights.iter().zip(weights) {
        let wanted = row_major_bytes(weight)?;
        if data.len() != wanted {
            let Weight { name, element, shape, .. } = weight;
            return Err(Diagnostic::new(format!("the weight `{name}` has {} bytes", data.len()))
                .with_help(format!("{element} of shape {shape:?} takes {wanted} bytes")));
        }
    }
    if abi.packed_weight_bytes >= TENSOR_BYTES_LIMIT {
        return Err(damaged("the packed weights take 2 GiB or more"));
    }
    let ends = abi.packed_weights.iter().map(|part| end_bytes(signature, part));
    let used = ends.collect::<Result<Vec<_>, _>>()?.into_iter().max().unwrap_or(0);
    if abi.packed_weight_bytes > used.saturating_add(MOST_TRAILING_BYTES) {
        let claimed = abi.packed_weight_bytes;
        return Err(damaged(&format!("they end at byte {used}, but are said to take {claimed}")));
    }
    let mut packed = input::filled(0, abi.packed_weight_bytes as usize).map_err(no_room)?;
    for part in &abi.packed_weights {
        let number = part.weight as usize;
        pack_one(&signature.weights[number], part, weights[number], &mut packed)?;
    }
    Ok(packed)
}

/// Where one part of the packed weights ends, saturating.
fn end_bytes(signature: &Signature, part: &PackedWeight) -> Result<u64, Diagnostic> {
    let missing = || damaged(&format!("there is no weight number {} to pack", part.weight));
    let weight = signature.weights.get(part.weight as usize).ok_or_else(missing)?;
    let bytes = Places::new(weight, &part.layout, part.element)?.matrix_bytes;
    Ok(part.offset_bytes.saturating_add(bytes.saturating_mul(weight.matrices())))
}

/// The row-major weights, in the signature's order, that a weight image holds.
pub fn unpack_image(signature: &Signature, image: &[u8]) -> Result<Vec<Vec<u8>>, Diagnostic> {
    let name = &signature.name;
    let Some(wanted) = signature.weight_image_bytes else {
        return Err(Diagnostic::new(format!("`{name}` has no weight image"))
            .with_help("give each weight as a tensor of its own"));
    };
    if image.len() as u64 != wanted {
        return Err(Diagnostic::new(format!("the weight image has {} bytes", image.len()))
            .with_help(format!("the image of `{name}` has {wanted} bytes")));
    }
    signature.weights.iter().map(|weight| unpack_one(weight, image)).collect()
}

fn pack_one(
    weight: &Weight,
    part: &PackedWeight,
    data: &[u8],
    packed: &mut [u8],
) -> Result<(), Diagnostic> {
    let (from, to) = (weight.element, part.element);
    if from != to && !(from.is_float() && to.is_float() && from.bytes() < to.bytes()) {
        return Err(damaged(&format!("the {from} weight `{}` is packed as {to}", weight.name)));
    }
    let places = Places::new(weight, &part.layout, to)?;
    let (size, matrix_bytes) = (from.bytes() as usize, places.matrix_bytes);
    let mut elements = data.chunks_exact(size);
    for number in 0..weight.matrices() {
        let start = part.offset_bytes.saturating_add(number * matrix_bytes);
        let range = matrix_range(weight, start, matrix_bytes, packed.len())?;
        let out = &mut packed[range];
        places.for_each(|place| {
            let bits = elements.next().map_or(0, Element::read_bits);
            let bits = if from == to { bits } else { to.encode(from.decode(bits)) };
            Element::write_bits(&mut out[place..][..to.bytes() as usize], bits);
        });
    }
    Ok(())
}

fn unpack_one(weight: &Weight, image: &[u8]) -> Result<Vec<u8>, Diagnostic> {
    let bytes = row_major_bytes(weight)?;
    let place = weight.image.as_ref();
    let Some(place) = place.filter(|p| p.offsets_bytes.len() as u64 == weight.matrices()) else {
        return Err(damaged(&format!("a matrix of `{}` has no place in the image", weight.name)));
    };
    let places = Places::new(weight, &place.layout, weight.element)?;
    let range = |&start: &u64| matrix_range(weight, start, places.matrix_bytes, image.len());
    let ranges = place.offsets_bytes.iter().map(range).collect::<Result<Vec<_>, _>>()?;
    let mut data = input::room(bytes as u64).map_err(no_room)?;
    for matrix in ranges.into_iter().map(|range| &image[range]) {
        places.for_each(|place| {
            data.extend_from_slice(&matrix[place..][..weight.element.bytes() as usize]);
        });
    }
    Ok(data)
}

fn row_major_bytes(weight: &Weight) -> Result<usize, Diagnostic> {
    let extents = weight.shape.iter().map(|&extent| u64::from(extent));
    match extents.fold(weight.element.bytes().into(), u64::saturating_mul) {
        bytes @ 1..TENSOR_BYTES_LIMIT => Ok(bytes as usize),
        _ => Err(damaged(&format!("the weight `{}` is empty or too large", weight.name))),
    }
}

/// Where the elements of one matrix lie. A place is the sum of what its row, its run of columns and
/// its column in that run each contribute, so the table is small whatever the matrix.
struct Places<'a> {
    layout: &'a BlockLayout,
    shape: [u32; 2],
    element_bytes: u64,
    /// The places of the first run's columns.
    run: Vec<usize>,
    /// With its padding.
    matrix_bytes: u64,
}

impl<'a> Places<'a> {
    /// A power of two, so that a run's start and a column in it share no bit.
    const RUN_COLUMNS: u32 = 1 << 12;

    /// The weight has less than 2 GiB, so no size overflows.
    fn new(weight: &Weight, layout: &'a BlockLayout, element: Element) -> Result<Self, Diagnostic> {
        if !layout.is_valid() {
            return Err(damaged(&format!("the layout of `{}` is no order of bits", weight.name)));
        }
        let (shape, element_bytes) = (weight.matrix_shape(), u64::from(element.bytes()));
        let matrix_bytes = layout.elements(shape) * element_bytes;
        let mut places = Places { layout, shape, element_bytes, run: Vec::new(), matrix_bytes };
        let columns = 0..shape[1].min(Self::RUN_COLUMNS);
        places.run = columns.map(|column| places.of([0, column])).collect();
        Ok(places)
    }

    fn of(&self, at: [u32; 2]) -> usize {
        (self.layout.offset(self.shape, at) * self.element_bytes) as usize
    }

    /// In row-major order.
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        let [rows, columns] = self.shape;
        for row in 0..rows {
            for first in (0..columns).step_by(Self::RUN_COLUMNS as usize) {
                let (start, left) = (self.of([row, first]), (columns - first) as usize);
                self.run.iter().take(left).for_each(|column| visit(start + column));
            }
        }
    }
}

fn matrix_range(
    weight: &Weight,
    start: u64,
    matrix_bytes: u64,
    limit_bytes: usize,
) -> Result<std::ops::Range<usize>, Diagnostic> {
    match start.saturating_add(matrix_bytes) {
        end if end <= limit_bytes as u64 => Ok(start as usize..end as usize),
        end => Err(damaged(&format!("`{}` ends at byte {end} of {limit_bytes}", weight.name))),
    }
}

fn no_room(cause: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot pack the weights: {cause}"))
}

fn damaged(what: &str) -> Diagnostic {
    Diagnostic::new(format!("the kernel's description of its weights is wrong: {what}"))
        .with_help("build the kernel again")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signature::ImagePlace;
    use crate::storage::{Axis, Bit};

    fn blocks() -> BlockLayout {
        BlockLayout::new(vec![Bit(Axis::Row, 0), Bit(Axis::Column, 0)], false)
    }

    fn described(weight: Weight, element: Element, bytes: u64) -> (Signature, Abi) {
        let packed_weights =
            vec![PackedWeight { weight: 0, element, layout: blocks(), offset_bytes: 2 }];
        let abi = Abi { packed_weights, packed_weight_bytes: bytes, ..Abi::default() };
        (Signature { weights: vec![weight], ..Signature::default() }, abi)
    }

    #[test]
    fn matrices_are_reordered_padded_and_read_back() {
        let mut weight = Weight::new("w", Element::U8, vec![2, 2, 3]);
        weight.image = Some(ImagePlace::new(vec![2, 10], blocks()));
        let (mut signature, abi) = described(weight, Element::U8, 18);
        signature.weight_image_bytes = Some(18);
        let data: Vec<u8> = (1..=12).collect();
        let packed = pack_weights(&signature, &abi, &[&data]).unwrap();
        assert_eq!(packed, [0, 0, 1, 4, 2, 5, 3, 6, 0, 0, 7, 10, 8, 11, 9, 12, 0, 0]);
        assert_eq!(unpack_image(&signature, &packed).unwrap(), [data]);
        let error = unpack_image(&signature, &packed[1..]).unwrap_err();
        assert_eq!(error.message, "the weight image has 17 bytes");
    }

    #[test]
    fn codes_widen_to_halves() {
        let (signature, abi) =
            described(Weight::new("w", Element::E4M3, vec![2]), Element::F16, 10);
        let packed = pack_weights(&signature, &abi, &[&[0x38, 0x81]]).unwrap();
        assert_eq!(packed, [0, 0, 0x00, 0x3c, 0, 0, 0x00, 0x98, 0, 0]);
    }

    #[test]
    fn wrong_sizes_and_narrowing_are_refused() {
        let refusal = |element, bytes, data: &[u8]| {
            let (signature, abi) =
                described(Weight::new("w", Element::F16, vec![1]), element, bytes);
            pack_weights(&signature, &abi, &[data]).unwrap_err().message
        };
        assert_eq!(refusal(Element::F16, 10, &[0]), "the weight `w` has 1 bytes");
        assert!(refusal(Element::F16, 9, &[0, 0]).ends_with("`w` ends at byte 10 of 9"));
        assert!(refusal(Element::E4M3, 10, &[0, 0]).ends_with("is packed as e4m3"));
        let claim = refusal(Element::F16, (1 << 31) - 1, &[0, 0]);
        assert!(claim.ends_with("they end at byte 10, but are said to take 2147483647"));
    }

    #[test]
    fn a_matrix_of_several_runs_of_columns_keeps_its_places() {
        let shape = [3, 2 * Places::RUN_COLUMNS + 5];
        let bits = (0..13).rev().map(|bit| Bit(Axis::Column, bit)).chain([Bit(Axis::Row, 0)]);
        let weight = Weight::new("w", Element::F16, shape.to_vec());
        for layout in [blocks(), BlockLayout::new(bits.collect(), true)] {
            let mut found = Vec::new();
            Places::new(&weight, &layout, Element::F16).unwrap().for_each(|at| found.push(at));
            let all = (0..shape[0]).flat_map(|row| (0..shape[1]).map(move |column| [row, column]));
            assert!(found.into_iter().eq(all.map(|at| 2 * layout.offset(shape, at) as usize)));
        }
    }
}
