import unittest

from context import Failure
from listing import Counts, Listing
from trips import Loop, trips

INTEL = """mov(16) g1 g2 { align1 1H };
LABEL0:
send(16) nullUD g3UD g1UD 0x42000504 a0.2<0>UD
            ugm MsgDesc: ( store ) { align1 1H };
LABEL1:
sync nop(1) null { align1 WE_all 1N };
dpas.8x8(16) g4 g4 g5 g6 { align1 1H };
(+f0.0) while(16) JIP:  LABEL1 { align1 1H };
while(16) JIP:  LABEL0 { align1 1H };
send(16) nullUD g126UD { align1 EOT };
"""
# The jump back to .LBB0_1 closes no loop.
AMD = """k:
\ts_cbranch_scc0 .LBB0_3
.LBB0_1:
\tv_mov_b32 v0, 0
.LBB0_2:
\tv_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[8:11], v[0:7]
\ts_cbranch_scc1 .LBB0_2
\ts_endpgm
.LBB0_3:
\ts_branch .LBB0_1
"""
LANE_IR = """%4: b32 = argument scalar1
%5: b32 = add %4, 31
%6: b32 = shr %5, 5
loop %7 below %6 {
  loop %8 below 3 {
"""


class Listings(unittest.TestCase):
    def test_instructions_count_once_for_each_trip(self) -> None:
        intel = Listing(INTEL)
        self.assertEqual(
            intel.executed([Loop(10), Loop(3, around=(0,))]), Counts(2 + 10 * (2 + 3 * 2), 30)
        )
        self.assertEqual(Listing(AMD).executed([Loop(2, 2), Loop(5, 5)]), Counts(4 + 5 * 2, 5))
        self.assertRaises(Failure, intel.executed, [Loop(10)])

    def test_a_nest_that_was_moved_keeps_its_trips(self) -> None:
        moved = Listing("LABEL2:\nmov(16) { align1 1H };\nwhile(16) JIP:  LABEL2\n" + INTEL)
        loops = [Loop(10), Loop(3, around=(0,)), Loop(7)]
        self.assertEqual(moved.executed(loops), Counts(7 * 2 + 2 + 10 * (2 + 3 * 2), 30))

    def test_a_spill_is_placed(self) -> None:
        self.assertFalse(Listing(INTEL).spills_in_inner_loop)
        self.assertTrue(
            Listing(INTEL.replace("while(16) JIP:  LABEL1", "nop")).spills_in_inner_loop
        )

    def test_trips_follow_from_the_scalars(self) -> None:
        self.assertEqual(trips(LANE_IR, {"argument scalar1": 70}), [Loop(3), Loop(3, 3, (0,))])
        self.assertRaises(Failure, trips, LANE_IR + "loop %9 below %10 {", {})

    def test_a_loop_in_a_branch_that_is_not_taken_has_no_trips(self) -> None:
        branches = """%1: b32 = workgroup 0
            %2: b32 = sub %1, 1
            %3: bool = less %2, 4
            if %3 {
              loop %4 below 5 {
              }
            } else {
              loop %5 below 6 {
              }
            }
            if %9 {
              loop %6 below 7 {"""
        self.assertEqual(trips(branches, {"workgroup 0": 2}), [Loop(5, 5), Loop(0, 6), Loop(7, 7)])
        self.assertEqual(trips(branches, {"workgroup 0": 0}), [Loop(0, 5), Loop(6, 6), Loop(7, 7)])
