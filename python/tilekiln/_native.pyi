from typing import Any

__version__: str

class Tensor:
    """A dense tensor that any DLPack consumer can take with no copy."""

    @staticmethod
    def from_bits(bits: object, dtype: str) -> Tensor:
        """A copy of an array of unsigned integers on the host, whose bits are those of `dtype`."""

    def bits(self) -> Tensor:
        """The same memory as unsigned integers, for a library that lacks its type."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def stream(self) -> int | None:
        """The stream that makes it, if it is on a GPU."""

    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

class Layer:
    def __init__(self, request: dict[str, Any]) -> None: ...
    def call(self, arguments: dict[str, Any], stream: int | None) -> list[Tensor | None]: ...
    def output_shapes(
        self, shapes: list[tuple[str, list[int]]], scalars: dict[str, float]
    ) -> list[list[int]]: ...
    def describe(self) -> str: ...
    def reset(self) -> None: ...
    @property
    def device(self) -> str: ...
    @property
    def launch_seconds(self) -> float: ...

def serve_as_worker() -> None: ...
