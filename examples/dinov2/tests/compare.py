"""Prints how far a result is from an answer, each in a folder.

Usage: compare.py RESULT ANSWER

The figures are the embedding's cosine similarity, the lowest of any patch, and the RMS of the error
over the answer's RMS.
"""

import sys

import numpy as np


def main(result: str, answer: str) -> None:
    cosines, error, signal = [], 0.0, 0.0
    for name in ["embedding.npy", "patches.npy"]:
        found, wanted = (np.load(f"{it}/{name}").astype(np.float64) for it in [result, answer])
        if found.shape != wanted.shape:
            sys.exit(f"{name} has the shape {found.shape}, and not {wanted.shape}")
        lengths = np.linalg.norm(found, axis=-1) * np.linalg.norm(wanted, axis=-1)
        cosines.append(np.min(np.vecdot(found, wanted) / lengths))
        error += np.sum((found - wanted) ** 2)
        signal += np.sum(wanted**2)
    print(*cosines, np.sqrt(error / signal))


if __name__ == "__main__":
    main(*sys.argv[1:])
