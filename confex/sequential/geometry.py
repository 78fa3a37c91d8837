"""Euclidean lengths and distances."""

import numpy as np

from confex.conformal.arrays import Floats


def lengths(vectors: Floats) -> Floats:
    """Along the last axis. Where that is short, this is quicker than `np.linalg.norm`."""
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))


def distances(positions: Floats, obstacles: Floats) -> Floats:
    """From `positions` (..., d) to each of `obstacles` (..., obstacles, d)."""
    return lengths(obstacles - positions[..., None, :])
