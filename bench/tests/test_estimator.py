"""The model must give what the vendors state, and refuse what it cannot know."""

import json

from estimator import EstimateError
from estimator.frame import estimate_frame
from estimator.gpus import H100, RTX_4090, RX_9070_XT, vary
from estimator.workload import read_export

from .kernels import KernelTest


class Nvidia(KernelTest):
    def test_f32_sums_hold_the_tensor_pipe_for_32_cycles(self) -> None:
        sums = "{r0, r1, r2, r3}"
        shape = "m16n8k16.row.col.f32.f16.f16.f32"
        body = f"mma.sync.aligned.{shape} {sums}, {{r4, r5, r6, r7}}, {{r4, r5}}, {sums};"
        found = self.estimate(RTX_4090, body, rounds=100)
        self.assertAlmostEqual(found["pipe_microseconds"]["tensor"], RTX_4090.microseconds(3200))
        self.assertGreater(found["microseconds"], RTX_4090.microseconds(3200) + RTX_4090.launch_gap)

    def test_bank_conflicts_follow_the_stride(self) -> None:
        for stride_bytes, factor in [(4, 1), (16, 4), (128, 32)]:
            body = "st.volatile.shared.b32 [near], r0;"
            found = self.estimate(RTX_4090, body, stride_bytes=stride_bytes)
            self.assertEqual(found["bank_conflict_factor"], factor)

    def test_stmatrix_has_a_row_for_each_lane(self) -> None:
        body = """max.NaN.f32 r0, r0, r4; max.NaN.f16x2 r1, r1, r5;
            stmatrix.sync.aligned.m8n8.x4.shared.b16 [near], {r0, r1, r2, r3};
            bar.sync 0; ld.shared.b32 r2, [room];"""
        dense, strided = (self.estimate(H100, body, stride_bytes=it) for it in (16, 128))
        self.assertEqual(dense["bank_conflict_factor"], 1)
        # Four matrices take 8 cycles each, and the load takes one.
        self.assertAlmostEqual(strided["bank_conflict_factor"], 33 / 5)

    def test_copies_in_flight_share_their_latency(self) -> None:
        def cycles_a_round(in_flight: int) -> float:
            body = f"""cp.async.cg.shared.global [near], [at], 16; cp.async.commit_group;
                cp.async.wait_group {in_flight};"""
            few, many = (self.estimate(RTX_4090, body, n)["microseconds"] for n in (20, 120))
            return float(many - few) / RTX_4090.microseconds(100)

        self.assertGreater(cycles_a_round(0), RTX_4090.l2_latency)
        self.assertLess(cycles_a_round(3), RTX_4090.l2_latency / 2)

    def test_an_exports_dynamic_shared_memory_limits_occupancy(self) -> None:
        file = self.binary(RTX_4090, "").name
        kernel = {"entry": "probe", "file": file, "workgroup_lanes": 128}
        arguments = [
            {"name": "buffer", "offset_bytes": 0, "buffer": 0},
            {"name": "rounds", "offset_bytes": 8, "bits": 1},
        ]
        replay = {
            "version": 3,
            "target": "sm_89",
            "buffers": [{"bytes": 4096}],
            "kernels": [kernel | {"dynamic_shared_bytes": 60_000}],
            "launches": [{"kernel": 0, "grid": [1, 1, 1], "arguments": arguments}],
        }
        (self.folder / "replay.json").write_text(json.dumps(replay))
        (timed,) = estimate_frame(read_export(self.folder, "sm_89"), RTX_4090, is_graph=True)
        found = timed.estimate
        self.assertEqual((found.resident_workgroups, found.occupancy_limit), (1, "shared"))

    def test_a_loop_on_data_is_refused(self) -> None:
        with self.assertRaisesRegex(EstimateError, "how often a loop runs"):
            self.estimate(RTX_4090, "ld.volatile.global.u32 left, [at];")


class Amd(KernelTest):
    def test_fp8_products_reach_the_stated_peak(self) -> None:
        found = self.estimate(RX_9070_XT, "v_wmma_f32_16x16x16_fp8_fp8 v[8:15], v[2:3], v[4:5], 0")
        flops = 20 * 4 * RX_9070_XT.multiprocessors * 2 * 16**3
        # AMD states 389 TFLOP/s at 2.97 GHz.
        rate = flops / found["pipe_microseconds"]["tensor"] / 1e6 * 2.97 / RX_9070_XT.clock
        self.assertAlmostEqual(rate, 389, delta=1)

    def test_instructions_go_to_their_units(self) -> None:
        body = """s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1
            v_maximum_f32 v2, v2, v3
            v_pk_minimum_f16 v3, v2, v3
            v_minimummaximum_f32 v3, v2, v3, v4
            v_permlanex16_b32 v4, v3, s2, s3
            v_permlane16_var_b32 v4, v3, v2
            ds_swizzle_b32 v5, v4 offset:swizzle(SWAP,16)
            ds_bpermute_b32 v6, v1, v4
            global_load_tr_b128 v[8:11], v1, s[4:5]
            s_wait_loadcnt_dscnt 0"""
        found = self.estimate(RX_9070_XT, body)
        pipes, cycles = found["pipe_microseconds"], RX_9070_XT.microseconds
        self.assertAlmostEqual(pipes["valu"], cycles(1 + 20 * 5))
        self.assertAlmostEqual(pipes["lds"], cycles(20 * 2 * 2 * 2))
        self.assertEqual((found["sectors_per_load"], found["unknown_addresses"]), (16, []))

    def test_a_newer_llvms_unused_operands_are_read(self) -> None:
        # v_mul_lo_u32 v2, v0, v0 and v_mov_b16 v3.l, v0.l
        found = self.estimate(RX_9070_XT, ".long 0xd72c0002, 0x02020100, 0xd59c0003, 0x02010100")
        self.assertAlmostEqual(found["pipe_microseconds"]["valu"], RX_9070_XT.microseconds(101))

    def test_a_loop_counter_survives_a_spill_to_a_lane(self) -> None:
        body = """v_writelane_b32 v9, s6, 3
            v_writelane_b32 v9, s20, 4
            v_readlane_b32 s6, v9, 3"""
        found = self.estimate(RX_9070_XT, body)
        self.assertAlmostEqual(found["pipe_microseconds"]["valu"], RX_9070_XT.microseconds(61))

    def test_an_unknown_instruction_is_refused(self) -> None:
        with self.assertRaisesRegex(EstimateError, "v_add_f64.*unknown instruction"):
            self.estimate(RX_9070_XT, "v_add_f64 v[2:3], v[2:3], v[4:5]")

    def test_only_known_assumptions_vary(self) -> None:
        self.assertEqual(vary(RX_9070_XT, {"latency": 2}).l2_latency, 2 * RX_9070_XT.l2_latency)
        with self.assertRaisesRegex(EstimateError, "knows no `speed`"):
            vary(RX_9070_XT, {"speed": 2})
