//! Damaged copies of a file, the same on every run.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Numbers at and past the edges of the types that hold them.
#[rustfmt::skip]
const NUMBERS: [&str; 14] = [
    "0", "-1", "3", "255", "65536", "131073", "1073741824", "2147483647", "-2147483648",
    "4294967295", "18446744073709551615", "1e400", "inf", "nan",
];

/// What a lying field of four bytes may hold, in either order.
const FIELDS: [[u8; 4]; 4] =
    [[0xff; 4], [0xff, 0xff, 0xff, 0x7f], [0, 0, 0, 0x30], [0x30, 0, 0, 0]];

/// The file cut short at 200 offsets, or at all if it has fewer.
pub fn truncations(file: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let count = file.len().min(200);
    (0..count).map(move |step| file[..step * (file.len() - 1) / (count - 1)].to_vec())
}

/// The file with a huge number at each of `offsets`.
pub fn lying_fields(
    file: &[u8],
    offsets: impl Iterator<Item = usize>,
) -> impl Iterator<Item = Vec<u8>> {
    let lie = |at: usize| FIELDS.map(|field| [&file[..at], &field, &file[at + 4..]].concat());
    offsets.flat_map(lie)
}

/// The text with each of its whole numbers in turn replaced, by `count` of [`NUMBERS`].
pub fn lying_numbers(file: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let is_start = |&at: &usize| file[at].is_ascii_digit() && !file[at - 1].is_ascii_alphanumeric();
    (1..file.len()).filter(is_start).enumerate().flat_map(move |(number, at)| {
        let end = at + file[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let lies = NUMBERS.iter().cycle().skip(number * count % NUMBERS.len()).take(count);
        lies.map(move |lie| [&file[..at], lie.as_bytes(), &file[end..]].concat())
    })
}

/// The file with up to three of its parts changed, removed or repeated.
pub fn mutations(file: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut hasher = DefaultHasher::new();
        let mut below = |limit: usize| {
            seed.hash(&mut hasher);
            hasher.finish() as usize % limit
        };
        let mut bytes = file.to_vec();
        for _ in 0..=below(3) {
            let (at, from) = (below(bytes.len()), below(file.len()));
            let part = &file[from..file.len().min(from + below(24))];
            match below(4) {
                0 => bytes[at] ^= 1 << below(8),
                1 => bytes[at] = file[from],
                2 => drop(bytes.drain(at..bytes.len().min(at + part.len()))),
                _ => drop(bytes.splice(at..at, part.iter().copied())),
            }
        }
        bytes
    })
}
