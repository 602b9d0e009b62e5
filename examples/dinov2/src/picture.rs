//! Draws patch features: their first three principal components are red, green and blue.

use crate::model::{PATCH, WIDTH};
use anyhow::Result;

/// Rounds of the power method. Components that need more are too close to tell apart by eye.
const ROUNDS: usize = 100;

/// A PNG as large as the crop, for the features of `side` × `side` patches.
pub fn draw(patches: &[f32], side: usize) -> Result<Vec<u8>> {
    let colours = principal_components(patches).map(|scores| stretched(&scores));
    let size = side * PATCH;
    let patch_of = |pixel: usize| pixel / size / PATCH * side + pixel % size / PATCH;
    let colour_of = |pixel| colours.each_ref().map(|colour| colour[patch_of(pixel)]);
    let rgb: Vec<u8> = (0..size * size).flat_map(colour_of).collect();

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size.try_into()?, size.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&rgb)?;
    writer.finish()?;
    Ok(file)
}

/// Each patch's score on each component. A component's score of largest magnitude is positive.
fn principal_components(patches: &[f32]) -> [Vec<f32>; 3] {
    let mut rows = patches.as_chunks::<WIDTH>().0.to_vec();
    let mean = combine(&rows, &vec![1.0 / rows.len() as f32; rows.len()]);
    rows.iter_mut().for_each(|row| add(row, -1.0, &mean));
    [(); 3].map(|()| {
        // Any start serves that is not orthogonal to the component, as an irregular one hardly is.
        let mut scores: Vec<f32> = (1..=rows.len()).map(|n| ((n * n) as f32).sin()).collect();
        let mut axis = [0.0; WIDTH];
        for _ in 0..ROUNDS {
            axis = combine(&rows, &scores);
            let length = dot(&axis, &axis).sqrt().max(f32::MIN_POSITIVE);
            axis = axis.map(|x| x / length);
            scores = rows.iter().map(|row| dot(row, &axis)).collect();
        }
        rows.iter_mut().zip(&scores).for_each(|(row, &score)| add(row, -score, &axis));
        let [least, most] = bounds(&scores);
        scores.iter().map(|&score| if most < -least { -score } else { score }).collect()
    })
}

fn dot(a: &[f32; WIDTH], b: &[f32; WIDTH]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f32; WIDTH], factor: f32, term: &[f32; WIDTH]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

fn combine(rows: &[[f32; WIDTH]], factors: &[f32]) -> [f32; WIDTH] {
    let mut sum = [0.0; WIDTH];
    rows.iter().zip(factors).for_each(|(row, &factor)| add(&mut sum, factor, row));
    sum
}

/// The least and the greatest of scores whose mean is zero.
fn bounds(scores: &[f32]) -> [f32; 2] {
    [f32::min, f32::max].map(|pick| scores.iter().copied().fold(0.0, pick))
}

/// Scores as bytes that reach from 0 to 255.
fn stretched(scores: &[f32]) -> Vec<u8> {
    let [least, most] = bounds(scores);
    let range = (most - least).max(f32::MIN_POSITIVE);
    scores.iter().map(|score| ((score - least) / range * 255.0).round() as u8).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pixels(patches: &[f32], side: usize) -> Vec<[u8; 3]> {
        let file = std::io::Cursor::new(draw(patches, side).unwrap());
        let mut rgb = vec![0; 3 * (side * PATCH).pow(2)];
        png::Decoder::new(file).read_info().unwrap().next_frame(&mut rgb).unwrap();
        rgb.as_chunks().0.to_vec()
    }

    #[test]
    fn the_three_widest_directions_become_red_green_and_blue() {
        // Three orthogonal patterns over four patches, each in a channel of its own.
        let patterns = [[9.0, -3.0, -3.0, -3.0], [0.0, -4.0, 2.0, 2.0], [0.0, 0.0, 1.0, -1.0]];
        let mut patches = [[5.0; WIDTH]; 4];
        for (pattern, channel) in patterns.iter().zip([200, 7, 383]) {
            patches.iter_mut().zip(pattern).for_each(|(patch, step)| patch[channel] += step);
        }
        let found = pixels(patches.as_flattened(), 2);
        let corners = [0, 27, 27 * 28, 28 * 28 - 1].map(|pixel| found[pixel]);
        assert_eq!(
            corners.map(|[red, green, _]| [red, green]),
            [[255, 85], [0, 255], [0, 0], [0, 0]]
        );
        assert_eq!(corners[2][2].abs_diff(corners[3][2]), 255);
    }

    #[test]
    fn a_lone_patch_is_black() {
        assert_eq!(pixels(&[1.0; WIDTH], 1), [[0; 3]; PATCH * PATCH]);
    }
}
