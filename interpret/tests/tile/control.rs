//! Loops, branches and the grid.

use crate::harness::run;

#[test]
fn carried_values_may_change_places() {
    let text = "kernel fibonacci scalar n: i32 tensor y: i32[2] writable {
      %a: i32, %b: i32 = for %i in $n carry(%p = 0, %q = 1) {
        %sum: i32 = add %p, %q
        yield %sum, %p
      }
      %both: i32[1x2] = concat column %a, %b
      store y[column] 1x2, %both
    }";
    let after = |n: i32| run(text, &[n as u32], &[&[9; 2]]);
    assert_eq!([10, 1, 0, -4].map(after), [[55, 34], [1, 0], [0, 1], [0, 1]]);
}

#[test]
fn values_from_outside_a_loop_outlive_its_iterations() {
    let text = "kernel nested scalar step: i32 tensor y: i32[1] writable {
      %step: i32 = add $step, 0
      %total: i32 = for %i in 4 carry(%outer = %step) {
        %after: i32 = for %j in %i carry(%inner = %outer) {
          %term: i32 = mul %step, %j
          %is_first: bool = equal %j, 0
          %next: i32 = if %is_first { yield %inner } else {
            %sum: i32 = add %term, %inner
            yield %sum
          }
          yield %next
        }
        yield %after
      }
      store y[0] 1x1, %total
    }";
    assert_eq!(run(text, &[7], &[&[0]]), [7 + 7 * (1 + 1 + 2)]);
}

#[test]
fn only_the_branch_taken_stores_and_later_loads_see_it() {
    let text = "kernel branch tensor y: i32[4] writable grid 4 {
      %group: i32 = workgroup 0
      %is_low: bool = less %group, 2
      if %is_low { store y[%group] 1x1, 10 } else { store y[%group] 1x1, 20 }
      %seen: i32 = load y[%group]
      %sum: i32 = add %seen, %group
      store y[%group] 1x1, %sum
    }";
    assert_eq!(run(text, &[], &[&[0; 4]]), [10, 11, 22, 23]);
}

#[test]
fn every_workgroup_runs_and_the_last_to_write_a_place_wins() {
    let text = "kernel places scalar n: i32 tensor y: i32[2, 3] writable grid n, 3, 2 {
      %x: i32 = workgroup 0
      %y: i32 = workgroup 1
      %z: i32 = workgroup 2
      %tens: i32 = mul %z, 10
      %place: i32 = add %tens, %y
      %value: i32 = mul %x, %place
      store y[%z, %y] 1x1, %value
    }";
    assert_eq!(run(text, &[1001], &[&[9; 6]]), [0, 1000, 2000, 10_000, 11_000, 12_000]);
    assert_eq!(run(text, &[0], &[&[9; 6]]), [9; 6]);
}
