//! The change of order around the bottleneck.

use tilekiln_dsl::*;

const CHANNELS: i32 = 1024;

/// Moves tokens of 1024 channels from 4×4 tiles to rows if `to_tokens` is 1, and else back
///
/// Tiles follow one another row by row. Their places outside the level are written as zeros.
#[kernel]
pub fn k_repack(
    #[limits(1..=4096)] height: Tile<I32>,
    #[limits(1..=4096)] width: Tile<I32>,
    #[limits(0..=1)] to_tokens: Tile<I32>,
    #[shape(places(height, width, to_tokens), CHANNELS)] source: &Tensor<E4M3>,
    #[shape(places(height, width, 1 - to_tokens), CHANNELS)] destination: &mut Tensor<E4M3>,
) {
    let rows = grid(tiles(places(height, width, 1 - to_tokens), 16));
    let channels = grid(tiles(CHANNELS, 256));
    let (n, tiles_across, to_tokens) = (rows.row_numbers(), (width + 3) / 4, to_tokens.eq(1));
    let y = select(to_tokens, n / width, n / 16 / tiles_across * 4 + n / 4 % 4);
    let x = select(to_tokens, n % width, n / 16 % tiles_across * 4 + n % 4);
    let in_tiles = 16 * (y / 4 * tiles_across + x / 4) + 4 * (y % 4) + x % 4;
    let row = select(to_tokens, in_tiles, y * width + x);
    let tokens = source.load_where((row, channels), y.lt(height) & x.lt(width));
    destination.store((rows, channels), tokens);
}

/// The rows that a level takes: with padding if `is_tiled` is 1, and without if it is 0.
fn places(height: Tile<I32>, width: Tile<I32>, is_tiled: Tile<I32>) -> Tile<I32> {
    let side = 1 + 3 * is_tiled;
    (height + side - 1) / side * side * ((width + side - 1) / side * side)
}
