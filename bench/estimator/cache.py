"""Results kept by the content of their inputs, in the user's cache folder, which may be deleted at
any time.
"""

import functools
import hashlib
import os
import pickle
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")
SOURCES = Path(__file__).parent


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(*patterns: str) -> str:
    """Part of a key, so that an edit to this tool is never answered from the cache."""
    return digest([path.read_bytes() for it in patterns for path in sorted(SOURCES.glob(it))])


def folder() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilekiln-estimate"
    path.mkdir(parents=True, exist_ok=True)
    return path


def file(name: str, write: Callable[[Path], object]) -> Path:
    """The cached file of this name. `write` makes it if need be; other processes never see half of
    it.
    """
    path = folder() / name
    if not path.exists():
        draft = path.with_name(f"{name}.{threading.get_native_id()}.draft")
        write(draft)
        draft.replace(path)
    return path


def value(name: str, compute: Callable[[], T]) -> T:
    def write(draft: Path) -> None:
        draft.write_bytes(zlib.compress(pickle.dumps(compute()), level=1))

    return cast(T, pickle.loads(zlib.decompress(file(f"{name}.pickle.z", write).read_bytes())))
