"""What every group of rows is given: the program, the options, and ways to get and run peers."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent


class Failure(Exception):
    """A group cannot be measured. The others still are, and the command fails at its end."""


class NotInstalled(Exception):
    """A peer that is only used where it is found is missing."""


def output(*command: str | Path, environment: Mapping[str, str] | None = None) -> str:
    """Runs a command with `environment` added to ours, and gives what it prints."""
    words = [str(word) for word in command]
    try:
        variables = {**os.environ, **(environment or {})}
        done = subprocess.run(words, env=variables, capture_output=True, text=True, check=False)
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error}") from error
    if done.returncode != 0:
        raise Failure(f"status {done.returncode} from {' '.join(words)}\n{done.stderr[-4000:]}")
    return done.stdout


def settings_text(values: Mapping[str, object]) -> str:
    """As `--set` takes them."""
    return ",".join(f"{name}={value}" for name, value in values.items())


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def cargo_build(*arguments: str) -> Path:
    """Builds one executable of the workspace in release mode, and gives its path."""
    manifest = ["--manifest-path", str(REPOSITORY / "Cargo.toml")]
    style = ["--release", "--locked", "--quiet", "--message-format=json-render-diagnostics"]
    lines = output("cargo", "build", *manifest, *style, *arguments).splitlines()
    return Path([path for line in lines if (path := json.loads(line).get("executable"))][-1])


@dataclass
class Context:
    # A folder that is removed after the run.
    scratch: Path
    given_program: Path | None
    # What --kernel and --target name; empty for all.
    kernels: list[str]
    targets: list[str]
    reuse_peers: bool
    # What --gpu names; empty for all.
    gpus: list[str] = field(default_factory=list)
    # Of the NR frame: widths and heights.
    frame_sizes: list[tuple[int, int]] = field(default_factory=list)
    # Factors on the estimator's assumptions.
    factors: dict[str, float] = field(default_factory=dict)
    given_launcher: Path | None = None

    @cached_property
    def program(self) -> Path:
        return self.given_program or cargo_build("--bin", "tilekiln")

    @cached_property
    def launcher(self) -> Path:
        """The program that runs another compiler's binary in our emulator."""
        example = ["--package", "tilekiln-emulator", "--example", "launch"]
        return self.given_launcher or cargo_build(*example)

    @cached_property
    def tools(self) -> Path:
        """The ignored folder that keeps peers between runs."""
        folder = Path(os.environ.get("TILEKILN_TOOLS") or REPOSITORY / ".tools") / "bench"
        folder.mkdir(parents=True, exist_ok=True)
        return folder.resolve()

    @cached_property
    def signatures(self) -> dict[str, Any]:
        """The built-in kernels' signatures, by name."""
        return {signature["name"]: signature for signature in self.tilekiln("kernels")}

    @cached_property
    def library(self) -> dict[str, Any]:
        """The same of the kernel library."""
        return {it["name"]: it for it in self.tilekiln("kernels", "--library")}

    def signature(self, kernel: str) -> Any:
        return self.signatures.get(kernel) or self.library[kernel]

    def say(self, progress: str) -> None:
        print(progress, file=sys.stderr, flush=True)

    def chosen_kernels(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.kernels or name in self.kernels]

    def chosen_targets(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.targets or name in self.targets]

    def tilekiln(self, *arguments: str | Path, environment: Mapping[str, str] | None = None) -> Any:
        """Runs a tilekiln command with --json, and gives its report."""
        return json.loads(output(self.program, *arguments, "--json", environment=environment))

    def conda_python_with(self, name: str, *packages: str) -> Path:
        """A peer's own Python, from conda-forge. `packages` include Python itself."""
        folder = self.tools / name
        installed, wanted = folder / "installed", " ".join(packages)
        if not installed.exists() or installed.read_text() != wanted:
            self.say(f"installing {wanted}")
            shutil.rmtree(folder, ignore_errors=True)
            if shutil.which("micromamba"):
                output("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *packages)
            else:
                output(sys.executable, REPOSITORY / "scripts/conda_install.py", folder, *packages)
            installed.write_text(wanted)
        return folder / "bin/python"

    def peer_result(self, key: Iterable[str], measure: Callable[[], Any]) -> Any:
        """Times a peer and keeps the JSON result; --reuse-peers takes one kept under `key`."""
        return self.kept(f"results/{digest(*key)}", measure, reuse=self.reuse_peers)

    def kept(self, name: str, compute: Callable[[], Any], reuse: bool = True) -> Any:
        """A JSON result that later runs find again. `name` stands for all that it depends on."""
        path = self.tools / f"{name}.json"
        if not (reuse and path.exists()):
            text = json.dumps(compute())
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_text(text)
            partial.replace(path)
        return json.loads(path.read_text())
