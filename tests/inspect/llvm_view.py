"""Prints what LLVM's tools say of a file, as the part of `inspect --json` that they can vouch for.

Usage: llvm_view.py FILE.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Fields = dict[str, Any]
MACHINES = {"i386": "x86", "x86_64": "x86-64", "aarch64": "arm64"}
KERNEL_KEYS = {
    "symbol": "name",
    "vgprs": "vgpr_count",
    "agprs": "agpr_count",
    "sgprs": "sgpr_count",
    "vgpr_spills": "vgpr_spill_count",
    "sgpr_spills": "sgpr_spill_count",
    "shared_bytes": "group_segment_fixed_size",
    "scratch_bytes": "private_segment_fixed_size",
    "kernarg_bytes": "kernarg_segment_size",
    "workgroup_lanes": "max_flat_workgroup_size",
    "subgroup_lanes": "wavefront_size",
}
ARGUMENT_KEYS = {
    "name": "name",
    "kind": "value_kind",
    "offset_bytes": "offset",
    "bytes": "size",
    "address_space": "address_space",
}


def llvm(tool: str, *arguments: str | Path) -> str:
    program = Path(os.environ["TILEKILN_TEST_LLVM"]) / f"{tool}-22"
    return subprocess.run([program, *arguments], check=True, stdout=-1, text=True).stdout


def blocks(text: str, name: str, indent: str = "") -> list[str]:
    """The text inside each `name {` or `name: ... [` at this depth."""
    return re.findall(rf"^{indent}{name}\b(.*?)^{indent}[}}\]]", text, re.MULTILINE | re.DOTALL)


def field(block: str, name: str) -> str | None:
    found = re.search(rf"^ *{name}: (.*)$", block, re.MULTILINE)
    return found[1] or None if found else None


def number(block: str, name: str) -> int:
    """In `Name: 12`, `Name: 0xC` or `Name: text (0xC)`."""
    return int(str(field(block, name)).split()[-1].strip("()"), 0)


def pe(path: Path) -> Fields:
    tables = ["exports", "imports", "resources", "basereloc"]
    text = llvm("llvm-readobj", "-h", "-S", *(f"--coff-{table}" for table in tables), path)
    base, machine = number(text, "ImageBase"), MACHINES[str(field(text, "Arch"))]
    is_64 = field(text, "AddressSize") == "64bit"
    relocations = re.findall(r"Type: (\w+)\n +Address: (\w+)", text)
    unwind = llvm("llvm-readobj", "--unwind", path) if is_64 else ""
    return {
        "format": "pe",
        "class": "PE32+" if is_64 else "PE32",
        "machine": machine,
        "is_library": "IMAGE_FILE_DLL" in text,
        "image_base": base,
        "entry_point": number(text, "AddressOfEntryPoint"),
        "timestamp": number(text, "TimeDateStamp"),
        "sections": [pe_section(block) for block in blocks(text, "Section", "  ")],
        "exports": [export(b) for b in blocks(text, "Export") if field(b, "RVA") != "0x0"],
        "imports": [
            library(block, kind == "DelayImport", 8 if is_64 else 4)
            for kind in ["Import", "DelayImport"]
            for block in blocks(text, kind)
        ],
        "resources": resources(text),
        "relocations": [
            {"type": kind, "address": int(at, 0)} for kind, at in relocations if kind != "ABSOLUTE"
        ],
        "exceptions": [function(block, base) for block in blocks(unwind, "RuntimeFunction", "  ")],
    }


def pe_section(block: str) -> Fields:
    return {
        "name": str(field(block, "Name")).split()[0],
        "address": number(block, "VirtualAddress"),
        "virtual_bytes": number(block, "VirtualSize"),
        "offset_bytes": number(block, "PointerToRawData"),
        "bytes": number(block, "RawDataSize"),
        "characteristics": int(re.findall(r"Characteristics \[ \((\w+)", block)[0], 0),
    }


def export(block: str) -> Fields:
    forward = field(block, "ForwardedTo")
    known = {"ordinal": number(block, "Ordinal"), "name": field(block, "Name"), "forward": forward}
    return known if forward else known | {"address": number(block, "RVA")}


def library(block: str, is_delayed: bool, slot_bytes: int) -> Fields:
    slots = number(block, "ImportAddressTable(?:RVA)?")
    symbols = [
        {"name": name or None, "ordinal": None if name else int(n), "slot": slots + slot_bytes * i}
        for i, (name, n) in enumerate(re.findall(r"Symbol: (\S*) \((\d+)\)", block))
    ]
    return {"library": field(block, "Name"), "is_delayed": is_delayed, "symbols": symbols}


def resources(text: str) -> list[Fields]:
    def key(block: str) -> int | str:
        title = block.split("[")[0]
        numbered = re.search(r"ID (\d+)", title)
        return int(numbered[1]) if numbered else title.strip(": ")

    return [
        {"type": key(kind), "name": key(name), "language": key(language)}
        | {"address": number(language, "DataRVA"), "bytes": number(language, "DataSize")}
        for kind in blocks("".join(blocks(text, "Resources")), "Type", "  ")
        for name in blocks(kind, "Name", "    ")
        for language in blocks(name, "Language", "      ")
    ]


def function(block: str, base: int) -> Fields:
    def address(name: str) -> int | None:
        return number(block, name) - base if field(block, name) else None

    if start := address("Function"):
        end = start + number(block, "FunctionLength")
        return {"start": start, "end": end, "unwind": address("ExceptionRecord")}
    return {
        "start": address("StartAddress"),
        "end": address("EndAddress"),
        "unwind": address("UnwindInfoAddress"),
        "prologue_bytes": number(block, "PrologSize"),
        "handler": address("Handler"),
    }


def items(yaml: str, indent: str, keys: dict[str, str]) -> list[tuple[Fields, str]]:
    """Of each item of the list at this depth, some of its own keys, and its text."""
    found = []
    for item in re.findall(rf"^{indent}- (\..*\n(?:{indent}  .*\n)*)", yaml, re.MULTILINE):
        own = dict(re.findall(rf"^(?:{indent}  )?\.(\w+): +(\S+)", item, re.MULTILINE))
        values = {key: int(value) if value.isdigit() else value for key, value in own.items()}
        found.append(({ours: values.get(theirs) for ours, theirs in keys.items()}, item))
    return found


def code_object(path: Path) -> Fields:
    text = llvm("llvm-readelf", "-h", "--notes", "--dyn-syms", path)
    sizes = {
        name: int(size) for size, name in re.findall(r"(\d+) FUNC .* (\S+)$", text, re.MULTILINE)
    }
    kernels = []
    for kernel, item in items(text, "  ", KERNEL_KEYS):
        symbol = kernel["symbol"]
        demangled = llvm("llvm-cxxfilt", symbol).strip()
        kernels.append(
            kernel
            | {"code_bytes": sizes[symbol], "demangled": None if demangled == symbol else demangled}
            | {"arguments": [argument for argument, _ in items(item, "      ", ARGUMENT_KEYS)]}
        )
    sections = [
        {
            "name": str(field(block, "Name")).split("(")[0].strip(),
            "address": number(block, "Address"),
            "offset_bytes": number(block, "Offset"),
            "bytes": 0 if "SHT_NOBITS" in block else number(block, "Size"),
        }
        for block in blocks(llvm("llvm-readobj", "-S", path), "Section", "  ")
    ]
    return {
        "format": "code_object",
        "code_object_version": number(text, "ABI Version") + 2,
        "target": str(field(text, "amdhsa.target")).strip(" '"),
        "processor": re.findall(r"Flags: +\w+, ([\w-]+)", text)[0],
        "sections": sections,
        "kernels": kernels,
    }


def bundle(path: Path) -> Fields:
    """The entries are sorted by target, since the bundler lists them in no order."""
    entries = []
    bundler = ["clang-offload-bundler", "--type=o", f"--input={path}"]
    for target in sorted(llvm(*bundler, "--list").split()):
        with tempfile.TemporaryDirectory() as folder:
            entry = Path(folder) / "entry"
            llvm(*bundler, "--unbundle", f"--targets={target}", f"--output={entry}")
            size = entry.stat().st_size
            contents = code_object(entry) if size else None
        entries.append({"target": target, "bytes": size, "contents": contents})
    return {"format": "bundles", "bundles": [{"bytes": path.stat().st_size, "entries": entries}]}


def main() -> None:
    path = Path(sys.argv[1])
    view = {".hsaco": code_object, ".bundle": bundle}.get(path.suffix, pe)
    print(json.dumps(view(path)))


if __name__ == "__main__":
    main()
