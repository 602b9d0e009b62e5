"""The exceptions, which the native module raises by their names."""

from collections.abc import Sequence
from typing import NamedTuple


class Diagnostic(NamedTuple):
    """What is wrong with a descriptor or a plan. A line of 0 means that it has no place."""

    file: str
    line: int
    column: int
    message: str
    help: str | None


class Error(Exception):
    """Any error of tilekiln's."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class ArgumentError(Error, ValueError):
    """A name, a tensor, a weight or a file is wrong. Nothing has run."""


class CompileError(Error):
    """A descriptor or a plan is wrong, or does not compile. `diagnostics` says where."""


class DeviceError(Error):
    """The device is missing, cannot run the kernel, or failed."""
