//! Bicubic resampling, in the two forms that `transformers` uses for this model.

use std::ops::Range;

/// For one result, the places that it is made from and their weights.
type Taps = Vec<(usize, f64)>;

/// The middle `size` × `size` pixels of an RGB picture, after its shorter side is scaled to
/// `shorter`. As in Pillow, the filter widens when it shrinks, and each pass gives whole numbers.
pub fn centre(rgb: &[u8], [width, height]: [usize; 2], shorter: usize, size: usize) -> Vec<u8> {
    let axis = |extent: usize| {
        let scaled = shorter * extent / width.min(height);
        let first = (scaled - size) / 2;
        smoothing_taps(extent, scaled, first..first + size)
    };
    let (across, down) = (axis(width), axis(height));
    let byte = |sum: f64| (sum + 0.5) as u8;
    // Rows outside the crop are skipped, however many there are.
    let rows = down[0][0].0..=down[size - 1].last().map_or(0, |tap| tap.0);
    let narrow = |row: usize| mix(&rgb[3 * width * row..], 3, &across).map(byte);
    let narrowed: Vec<u8> = rows.clone().flat_map(narrow).collect();
    let shift =
        |taps: &Taps| taps.iter().map(|&(row, share)| (row - rows.start(), share)).collect();
    mix(&narrowed, 3 * size, &down.iter().map(shift).collect::<Vec<_>>()).map(byte).collect()
}

/// A square grid of vectors with `to` of them on a side. As in PyTorch's `interpolate`, each is
/// made from 4 × 4, and the edges repeat.
pub fn embeddings(grid: &[f32], from: usize, to: usize) -> Vec<f32> {
    let taps = |result: usize| {
        let middle = (result as f64 + 0.5) * from as f64 / to as f64 - 0.5;
        let places = [-1.0, 0.0, 1.0, 2.0].map(|step| middle.floor() + step);
        places.map(|at| ((at as usize).min(from - 1), cubic(at - middle, -0.75))).to_vec()
    };
    let (taps, channels): (Vec<Taps>, _) = ((0..to).map(taps).collect(), grid.len() / from / from);
    let rows = grid.chunks(from * channels);
    let narrowed: Vec<f64> = rows.flat_map(|row| mix(row, channels, &taps)).collect();
    mix(&narrowed, to * channels, &taps).map(|sum| sum as f32).collect()
}

fn smoothing_taps(from: usize, to: usize, results: Range<usize>) -> Vec<Taps> {
    let step = from as f64 / to as f64;
    let stretch = step.max(1.0);
    let taps = |result: usize| {
        let middle = (result as f64 + 0.5) * step;
        let [first, end] = [-2.0, 2.0].map(|side| (middle + side * stretch + 0.5) as usize);
        let weight = |at: usize| cubic((at as f64 + 0.5 - middle) / stretch, -0.5);
        let places = first..end.min(from);
        let total: f64 = places.clone().map(weight).sum();
        places.map(|at| (at, weight(at) / total)).collect()
    };
    results.map(taps).collect()
}

/// Keys's filter, whose slope at a distance of 1 is `slope`.
fn cubic(distance: f64, slope: f64) -> f64 {
    let x = distance.abs().min(2.0);
    if x < 1.0 {
        (x - 1.0) * ((slope + 2.0) * x * x - x - 1.0)
    } else {
        slope * (x - 1.0) * (x - 2.0) * (x - 2.0)
    }
}

/// One weighted sum of `items`, which have `length` values each, for each of `results`.
fn mix<T>(items: &[T], length: usize, results: &[Taps]) -> impl Iterator<Item = f64>
where
    T: Copy + Into<f64>,
{
    results.iter().flat_map(move |taps| {
        let term = move |at, &(item, weight): &(usize, f64)| -> f64 {
            weight * T::into(items[item * length + at])
        };
        (0..length).map(move |at| taps.iter().map(|tap| term(at, tap)).sum())
    })
}
