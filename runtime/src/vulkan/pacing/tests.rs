//! Pacing on a model of a device, whose times are given.

use super::*;

const LEAST: u64 = 32;

/// A launch of the one kernel: its size, and its workgroups.
type Launch = (u32, u64);

/// The seconds of each submission of one run. `time` gives those of a size's workgroups.
fn run(
    history: &mut History,
    launches: &[Launch],
    time: impl Fn(u32, Range<u64>) -> f64,
) -> Vec<f64> {
    let totals: Vec<_> = launches.iter().map(|launch| launch.1).collect();
    let (mut pacer, mut submissions) = (Pacer::new(&totals, LEAST), Vec::new());
    let mut covered = vec![0; launches.len()];
    loop {
        let pieces = pacer.plan(|launch| history.estimate(&[launches[launch].0]));
        if pieces.is_empty() {
            assert_eq!(covered, totals);
            return submissions;
        }
        let times = pieces.iter().map(|piece| {
            assert_eq!(
                covered[..piece.launch],
                totals[..piece.launch],
                "launches keep their order"
            );
            assert_eq!(covered[piece.launch], piece.workgroups.start);
            covered[piece.launch] = piece.workgroups.end;
            let size = launches[piece.launch].0;
            let seconds = time(size, piece.workgroups.clone());
            if let Some((workgroups, seconds)) = pacer.finish(piece, seconds) {
                history.note(&[size], workgroups, seconds);
            }
            seconds
        });
        submissions.push(times.sum());
    }
}

/// A device that runs `width` workgroups at once, each for `seconds` times its size.
fn device(width: u64, seconds: f64) -> impl Fn(u32, Range<u64>) -> f64 + Copy {
    move |size, range| (range.end - range.start).div_ceil(width) as f64 * seconds * f64::from(size)
}

#[track_caller]
fn assert_short(submissions: &[f64]) {
    assert!(submissions.iter().all(|&seconds| seconds <= 0.5), "{submissions:?}");
}

#[test]
fn a_frame_is_cut_on_a_slow_device_from_its_first_run() {
    let frame: Vec<Launch> = (0..156).map(|n| (1 + n % 5, 32_400 >> (n % 5))).collect();
    let mut history = History::default();
    for _ in 0..3 {
        let submissions = run(&mut history, &frame, device(8, 2e-5));
        assert_short(&submissions);
        let total: f64 = submissions.iter().sum();
        assert!(total > 7.0 && submissions.len() < 60, "{total} s in {}", submissions.len());
    }
}

#[test]
fn a_frame_is_one_submission_on_a_fast_device_from_its_second_run() {
    let mut frame: Vec<Launch> = (0..156).map(|n| (1 + n % 5, 32_400 >> (n % 5))).collect();
    frame.insert(7, (9, 0));
    let mut history = History::default();
    assert!((2..10).contains(&run(&mut history, &frame, device(512, 1e-6)).len()));
    assert_eq!(run(&mut history, &frame, device(512, 1e-6)).len(), 1);
}

#[test]
fn one_long_launch_is_cut_even_if_its_first_workgroups_are_the_cheapest() {
    assert_short(&run(&mut History::default(), &[(1, 1 << 20)], device(64, 1e-3)));
    let rising = |_, range: Range<u64>| range.map(|number| number as f64 * 1e-8).sum::<f64>();
    let mut history = History::default();
    for _ in 0..2 {
        let submissions = run(&mut history, &[(1, 50_000)], rising);
        assert!(submissions.iter().sum::<f64>() > 12.0);
        assert_short(&submissions);
    }
}

#[test]
fn a_small_size_does_not_vouch_for_a_large_one() {
    let (mut history, time) = (History::default(), device(32, 1e-5));
    run(&mut history, &[(1, 4096)], time);
    assert_eq!(run(&mut history, &[(2, 4096)], time).len(), 1);
    assert_short(&run(&mut history, &[(20_000, 4096)], time));
}

#[test]
fn a_device_that_slows_down_gets_shorter_pieces() {
    let (mut history, launches) = (History::default(), [(1, 100_000); 4]);
    run(&mut history, &launches, device(32, 1e-4));
    assert_short(&run(&mut history, &launches, device(32, 1e-3))[1..]);
}

#[test]
fn workgroups_that_are_too_long_by_themselves_still_run_side_by_side() {
    assert_eq!(run(&mut History::default(), &[(1, 4 * LEAST)], device(LEAST, 0.9)), [0.9; 4]);
}

#[test]
fn boxes_cover_each_range_once_and_in_order() {
    let grid @ [width, height, _] = [3, 4, 3];
    for range in (0..=36).flat_map(|start| (start..=36).map(move |end| start..end)) {
        let mut numbers = Vec::new();
        for [[x, y, z], [nx, ny, nz]] in boxes(grid, range.clone()) {
            assert!(x + nx <= width && y + ny <= height);
            for row in (z..z + nz).flat_map(|z| (y..y + ny).map(move |y| z * height + y)) {
                numbers.extend((x..x + nx).map(|x| u64::from(row * width + x)));
            }
        }
        assert!(boxes(grid, range.clone()).count() <= 5);
        assert_eq!(numbers, Vec::from_iter(range));
    }
    assert_eq!(Vec::from_iter(boxes(grid, 0..36)), [[[0; 3], grid]]);
}
