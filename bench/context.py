"""What every group of rows is given: the program, the options, and ways to get and run peers."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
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

    @cached_property
    def program(self) -> Path:
        return self.given_program or cargo_build("--bin", "tilekiln")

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

    def say(self, progress: str) -> None:
        print(progress, file=sys.stderr, flush=True)

    def chosen_kernels(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.kernels or name in self.kernels]

    def chosen_targets(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.targets or name in self.targets]

    def tilekiln(self, *arguments: str | Path, environment: Mapping[str, str] | None = None) -> Any:
        """Runs a tilekiln command with --json, and gives its report."""
        return json.loads(output(self.program, *arguments, "--json", environment=environment))

    def python_with(self, name: str, *packages: str) -> Path:
        """The Python of a peer's own environment. `packages` are pip's arguments, with versions."""
        folder = self.tools / name
        installed, wanted = folder / "installed", " ".join(packages)
        if not installed.exists() or installed.read_text() != wanted:
            self.say(f"installing {wanted}")
            output(sys.executable, "-m", "venv", "--clear", folder)
            output(folder / "bin/pip", "install", "--disable-pip-version-check", *packages)
            installed.write_text(wanted)
        return folder / "bin/python"

    def conda_python_with(self, name: str, *packages: str) -> Path:
        """As `python_with`, from conda-forge. `packages` include Python itself."""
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
        """Measures a peer and keeps the JSON result; --reuse-peers takes one kept under `key`."""
        digest = hashlib.sha256(json.dumps(list(key)).encode()).hexdigest()
        path = self.tools / "results" / f"{digest}.json"
        if self.reuse_peers and path.exists():
            return json.loads(path.read_text())
        text = json.dumps(measure())
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(text)
        partial.replace(path)
        return json.loads(text)
