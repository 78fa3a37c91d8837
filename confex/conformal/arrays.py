"""Reading the caller's arrays, with errors that name the argument and the row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from confex.errors import ConfexError, unknown

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Booleans = NDArray[np.bool_]
Seed = int | np.random.Generator | None

BLOCK = 1 << 20  # numbers in one temporary array: 8 MB, however many rows the caller passes


def numbers(name: str, values: ArrayLike, *shape: int | str, infinite: bool = False, empty: bool = True) -> Floats:
    """`values` as floats, none missing. In `shape`, a number is a required length and a word names a free axis.

    The result may be the caller's own array, so copy it to keep or change it.
    """
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ConfexError(f"{name} must be an array of numbers: {error}") from error
    fits = array.ndim == len(shape) and all(
        isinstance(wanted, str) or wanted == got for wanted, got in zip(shape, array.shape, strict=True)
    )
    if shape and not fits:
        wanted = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
        raise ConfexError(f"{name} must have shape ({wanted}); got {array.shape}.")
    if not (empty or array.size):
        raise ConfexError(f"{name} must not be empty; got shape {array.shape}.")
    good = ~np.isnan(array) if infinite else np.isfinite(array)
    insist(name, array, good, "must not be missing" if infinite else "must be finite")
    return array


def insist(name: str, values: NDArray[Any], good: ArrayLike, rule: str) -> None:
    """Raise for the first of `values` that is not `good`."""
    if not np.all(good):
        place = tuple(map(int, np.unravel_index(np.argmin(good), values.shape)))
        holder = f"row {place[0]} has" if place else "it is"
        index = f" at index {place}" if len(place) > 1 else ""
        raise ConfexError(f"{name} {rule}, but {holder} {values[place]}{index}.")


def positive(name: str, value: float, *, or_zero: bool = False) -> float:
    """`value`, if it is a finite number above zero."""
    real = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not real or not 0 <= value < np.inf or (value == 0 and not or_zero):
        raise ConfexError(f"{name} must be a finite number {'of 0 or more' if or_zero else 'above 0'}; got {value!r}.")
    return float(value)


def whole(name: str, value: int, least: int) -> int:
    """`value`, if it is a whole number of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ConfexError(f"{name} must be a whole number of {least} or more; got {value!r}.")
    return int(value)


def label_array(values: ArrayLike) -> NDArray[Any]:
    """A list keeps its own objects: NumPy would turn a 1 or a NaN among strings into a string, and unpack tuples."""
    return np.fromiter(values, object, len(values)) if isinstance(values, list | tuple) else np.asarray(values)


def distinct(name: str, values: ArrayLike, rows: int) -> tuple[list[Any], Integers]:
    """The distinct labels among `values` (rows,), and each row's place in that list."""
    array = label_array(values)
    if array.shape != (rows,):
        raise ConfexError(f"{name} must hold one label for each of the {rows} rows; got shape {array.shape}.")
    if array.dtype == object:
        places: dict[Any, int] = {}
        try:
            codes = np.fromiter((places.setdefault(value, len(places)) for value in array), np.intp, rows)
        except TypeError as error:
            raise ConfexError(f"{name} must be labels, such as numbers or strings: {error}") from error
        labels = list(places)
    elif array.dtype.kind in "iu" and rows and array.min() >= 0 and array.max() < rows:
        present = np.bincount(array.astype(np.intp, copy=False)) > 0
        labels, codes = np.flatnonzero(present).tolist(), (np.cumsum(present) - 1)[array]
    else:
        found = np.unique(array)
        labels, codes = found.tolist(), np.searchsorted(found, array)
    for code, label in enumerate(labels):
        if _missing(label):
            insist(name, array, codes != code, "must not be missing")
    return labels, codes


def _missing(label: Any) -> bool:
    # NaN differs from itself, and pandas' NA compares as NA, which is neither true nor false.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def positions(name: str, values: ArrayLike, rows: int, choices: ArrayLike) -> Integers:
    """Where each of `values` (rows,) stands among `choices`."""
    places = {choice: place for place, choice in enumerate(label_array(choices).tolist())}
    labels, codes = distinct(name, values, rows)
    for label in labels:
        if label in places:
            continue
        if alike := [choice for choice in places if str(choice) == str(label)]:
            raise ConfexError(f"There is a {label!r} in {name} where {alike[0]!r} is expected. Give both one type.")
        raise unknown(f"value in {name},", label, places)
    return np.array([places[label] for label in labels], dtype=np.intp)[codes]


def members(codes: Integers, count: int) -> list[Integers]:
    """The rows that have each code from 0 to `count - 1`."""
    # NumPy sorts integers of 16 bits or fewer in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count)))[:count]


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` rows that each hold about `BLOCK` numbers, at `width` numbers a row."""
    step = max(BLOCK // max(width, 1), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
