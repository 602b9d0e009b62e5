"""What our binaries take from a GPU: scratch, shared memory, conversions, and instructions."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from context import REPOSITORY, Context, output
from counts import CLASSES, Counts
from table import Row, Source, grid

KIB = 1024
# The built-in kernels that are neither NR's nor layers.
GENERAL = ["matmul_f16", "matmul_e4m3", "mlp_64", "mlp_256", "attention"]
# The kernels of a still frame in the default forms.
DEFAULT_NR = [
    "k_import",
    "k_swin_var_32_true",
    "k_swin_var_32_false",
    "k_swin_var_64_false",
    "k_swin_var_128_false",
    "k_swin_var_256_false",
    "k_ffwd2",
    "k_conv_res2",
    "k_qkv_attn2",
    "k_conv_res_views",
    "k_final_head",
    "k_repack",
    "k_expand2",
    "k_contract2",
    "k_qkv2",
    "k_attention2",
    "k_dec_upsample",
    "k_export",
]
# The most shared bytes that leave room for a second workgroup. A compute unit of RDNA has 64 KiB;
# a multiprocessor has 100 or 228 KiB, and reserves 1 KiB for each workgroup.
HALF_A_UNIT = {"gfx1100": 32 * KIB, "gfx1201": 32 * KIB, "sm_89": 49 * KIB, "sm_90": 113 * KIB}
# Each target that RADV compiles, and our own for the same processor.
RADV = {"spirv-rdna3": "gfx1100", "spirv-rdna4": "gfx1201"}

# Reports by kernel and target.
Reports = dict[tuple[str, str], Any]


@dataclass
class Survey:
    """Each figure is measured once, when a row first needs it."""

    context: Context

    @cached_property
    def kernels(self) -> list[str]:
        return self.context.chosen_kernels(k for k in self.context.signatures if k not in GENERAL)

    @cached_property
    def native(self) -> Reports:
        reports = []
        for target in self.context.chosen_targets(HALF_A_UNIT):
            self.context.say(f"counting on {target}")
            reports += self.context.tilekiln("stats", *self.kernels, "--target", target)
        return {(report["kernel"], report["target"]): report for report in reports}

    @cached_property
    def spirv_shared_bytes(self) -> dict[tuple[str, str], int]:
        names = (target["name"] for target in self.context.tilekiln("targets"))
        targets = self.context.chosen_targets(name for name in names if name.startswith("spirv"))
        if not targets:
            return {}
        self.context.say("compiling SPIR-V")
        options = ["--target", ",".join(targets), "--out", str(self.context.scratch / "spirv")]
        return {
            (kernel["signature"]["name"], binary["target"]): binary["abi"]["shared_bytes"]
            for kernel in self.context.tilekiln("build", *self.kernels, *options)["kernels"]
            for binary in kernel["binaries"]
        }

    @cached_property
    def radv(self) -> Reports:
        reports = []
        for target in sorted(RADV.keys() & {target for _, target in self.spirv_shared_bytes}):
            self.context.say(f"compiling {target} with RADV")
            script = [REPOSITORY / "scripts/mesa-stats", self.context.scratch / "spirv"]
            options = ["--program", str(self.context.program), "--target", target, "--json"]
            reports += json.loads(output(*script, *options))
        return {(report["kernel"], report["target"]): report for report in reports}

    def assembly(self, kernel: str, target: str, *options: str) -> str:
        path = self.context.scratch / "-".join([kernel, target, *options])
        if not path.exists():
            stage = ["--target", target, "--stage", "asm"]
            path.write_text(output(self.context.program, "emit", kernel, *stage, *options))
        return path.read_text()

    def amd_opcodes(self, kernel: str, target: str) -> list[str]:
        text = self.assembly(kernel, target)
        return re.findall(r"^\t((?:s|v|ds|global|buffer|flat|scratch)_\w+)", text, re.MULTILINE)


def by_kernel(cells: dict[tuple[str, str], str]) -> str:
    """A table with a line for each kernel, and a column for each target."""
    kernels, targets = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    lines = ([f"`{kernel}`", *(cells[kernel, t] for t in targets)] for kernel in kernels)
    return grid(["Kernel", *targets], lines)


def spills(survey: Survey) -> list[Row]:
    used = {key: report["registers"] for key, report in survey.native.items()}
    used |= {key: report | {"vector": report["registers"]} for key, report in survey.radv.items()}
    if not used:
        return []
    faulty = [key for key, it in used.items() if it["spills"] or it["scratch_bytes"]]
    cells = {key: str(it["vector"]) for key, it in used.items()}
    for key in faulty:
        cells[key] += f" ({used[key]['spills']}, {used[key]['scratch_bytes']} B)"
    targets = [target for _, target in faulty]
    places = ", ".join(f"{targets.count(target)} on {target}" for target in dict.fromkeys(targets))
    drivers = " and ".join({report["driver"] for report in survey.radv.values()})
    row = Row(
        f"Spills and scratch: {len(survey.kernels)} kernels on "
        + ", ".join(dict.fromkeys(f"{t} (RADV)" if t in RADV else t for _, t in used)),
        "the original: scratch in all five `k_swin_var`",
        "none",
        f"in {len(faulty)} of {len(used)} binaries: {places}" if faulty else f"none in {len(used)}",
        not faulty,
        Source.COUNT,
        f"Vector registers, with any spills and scratch. {drivers}\n\n{by_kernel(cells)}",
    )
    return [row]


def shared_memory(survey: Survey) -> list[Row]:
    spirv = survey.spirv_shared_bytes
    native = {key: report["shared_bytes"] for key, report in survey.native.items()}
    every = spirv | native
    if not every:
        return []
    over = [key for key, size in every.items() if size > HALF_A_UNIT.get(key[1], 32 * KIB)]
    most = {"SPIR-V": max(spirv.values())} if spirv else {}
    for (_, target), size in native.items():
        most[target] = max(size, most.get(target, 0))
    row = Row(
        "Shared memory",
        "the original: up to 64,640 B",
        "at most 32 KiB in every SPIR-V module; elsewhere, room for two workgroups on a unit",
        "at most "
        + ", ".join(f"{size:,} B on {place}" for place, size in most.items())
        + (f"; {len(over)} binaries have too much" if over else ""),
        not over,
        Source.COUNT,
        by_kernel({k: f"**{size:,}**" if k in over else f"{size:,}" for k, size in every.items()}),
    )
    return [row]


def conversions(survey: Survey) -> list[Row]:
    ratios = {}
    for kernel in (kernel for kernel in DEFAULT_NR if (kernel, "gfx1201") in survey.native):
        executed = survey.native[kernel, "gfx1201"]["per_workgroup"]["instructions"]
        if executed.get("matrix"):
            opcodes = survey.amd_opcodes(kernel, "gfx1201")
            converts, multiplies = (sum(x in op for op in opcodes) for x in ["v_cvt_", "v_wmma_"])
            ratios[kernel] = executed["conversion"] / executed["matrix"], converts / multiplies
    if not ratios:
        return []
    worst = max(ratios, key=lambda kernel: ratios[kernel][0])
    lines = ([f"`{k}`", f"{run:.2f}", f"{text:.2f}"] for k, (run, text) in ratios.items())
    row = Row(
        "Conversions per matrix instruction, each default NR kernel on gfx1201",
        "the original: about 23 (static)",
        "at most 4",
        f"at most {ratios[worst][0]:.1f}, in `{worst}`; "
        f"static, at most {max(static for _, static in ratios.values()):.1f}",
        ratios[worst][0] <= 4,
        Source.COUNT,
        grid(["Kernel", "Executed", "Static"], lines),
    )
    return [row]


def occupancy(registers: int, shared_bytes: int, lanes: int) -> int:
    """Waves on a SIMD of gfx1100 or gfx1201.

    A SIMD holds 16 waves and 1,536 registers, given out by 24. Four SIMDs share 128 KiB, given out
    by the KiB, and hold whole workgroups.
    """
    waves = -(-lanes // 32)
    workgroups = 4 * min(16, 64 // -(-registers // 24)) // waves
    if shared_bytes:
        workgroups = min(workgroups, 128 // -(-shared_bytes // KIB))
    return -(-workgroups * waves // 4)


def through_radv(survey: Survey) -> list[Row]:
    found = []
    for target, own in RADV.items():
        lines, ratios, lower = [], {}, []
        for kernel in DEFAULT_NR:
            radv, ours = survey.radv.get((kernel, target)), survey.native.get((kernel, own))
            if not radv or not ours:
                continue
            opcodes = survey.amd_opcodes(kernel, own)
            matrix = sum("v_wmma_" in opcode for opcode in opcodes)
            others = radv["instructions"] - radv["matrix"], len(opcodes) - matrix
            registers = ours["registers"]["vector"]
            waves = occupancy(registers, ours["shared_bytes"], ours["workgroup_lanes"])
            ratios[kernel] = others[0] / others[1]
            lower += [kernel] * (radv["occupancy"] < waves)
            pairs = [others, (radv["matrix"], matrix), (radv["occupancy"], waves)]
            pairs += [(radv["registers"], registers), (radv["shared_bytes"], ours["shared_bytes"])]
            cells = (f"{a:,} / {b:,}" for a, b in pairs)
            lines.append([f"`{kernel}`", f"{ratios[kernel]:.2f}×", *cells])
        if not ratios:
            continue
        worst = max(ratios, key=ratios.__getitem__)
        header = ["Kernel", "Ratio", "Non-matrix", "Matrix", "Occupancy", "Registers", "Shared B"]
        row = Row(
            f"Non-matrix instructions and occupancy through RADV, {target}, default NR kernels "
            "(static)",
            f"our own AMDGCN for {own}",
            "at most 1.5× the instructions, and no lower occupancy",
            f"{min(ratios.values()):.2f}× to {ratios[worst]:.2f}× (`{worst}`); of {len(ratios)} "
            f"kernels, {sum(ratio > 1.5 for ratio in ratios.values())} are over 1.5× "
            f"and {len(lower)} have lower occupancy",
            ratios[worst] <= 1.5 and not lower,
            Source.COUNT,
            f"RADV's figure, then ours.\n\n{grid(header, lines)}",
        )
        found.append(row)
    return found


def dec1(survey: Survey) -> list[Row]:
    context, exact = survey.context, ["--numerics", "exact"]
    if not (context.chosen_kernels(["dec1"]) and context.chosen_targets(["sm_89"])):
        return []
    (report,) = context.tilekiln("stats", "dec1", "--target", "sm_89", *exact)
    counts, shared_bytes = Counts.of(report["per_workgroup"]), report["shared_bytes"]
    ptx, cubin = context.scratch / "dec1.ptx", context.scratch / "dec1.cubin"
    ptx.write_text(survey.assembly("dec1", "sm_89", *exact))
    output("ptxas", "-arch", "sm_89", "-o", cubin, ptx)
    listing = output("nvdisasm", "--print-code", cubin)
    sass = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ +)?(?!NOP)([A-Z]\w*)", listing)
    matrix = sum(opcode.endswith("MMA") for opcode in sass)
    row = Row(
        "dec1 on sm_89, `exact`, per window",
        "the vendor's PTX: 1,264 mma, about 32,600 instructions, 6,400 B shared",
        "the same mma count, at most 15,000 instructions, at most 12,800 B",
        f"{counts.matrix:,} mma, {counts.total:,} instructions, {shared_bytes:,} B; the SASS text "
        f"has {len(sass):,} with {matrix} mma, for {report['workgroup_lanes'] // 32} warps",
        counts.matrix == 1264 and counts.total <= 15_000 and shared_bytes <= 12_800,
        Source.COUNT,
        grid(CLASSES, [[f"{count:,}" for count in counts.instructions.values()]]),
    )
    return [row]


def rows(context: Context) -> list[Row]:
    survey = Survey(context)
    measures = [spills, shared_memory, conversions, through_radv, dec1] if survey.kernels else []
    return [row for measure in measures for row in measure(survey)]
