"""Join a traced pipeline to a schema, and compare the result with the original."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from confex.adapters.core import refusal
from confex.adapters.original import Original
from confex.adapters.preprocessing import Signal, dense
from confex.arrays import Array
from confex.errors import ConfexError
from confex.features import Schema
from confex.features.schema import as_numbers
from confex.models import Ensemble, Inputs, Model
from confex.models.operations import Operation, Term

REJECTIONS = (ValueError, TypeError)  # how the libraries refuse a row
# How closely the frozen model must follow the original: a few hundred roundings of each precision.
AGREEMENT = {False: 1e-7, True: 2e-4}
COMPARED_AT_ONCE = 20_000
TO_SINGLE = Operation("multiply", 1.0, single=True)  # the model gets a float32 column as float32, whatever comes next


def with_missing_settled(original: Original, typical: Array) -> Schema:
    """The schema without the missing values that the model does not take, found by trying them on a typical row."""
    schema = original.schema
    blank = np.array([len(v.levels) - 1 if v.levels else np.nan for v in schema.variables])
    tried = np.array([not variable.dummies for variable in schema.variables])

    def takes(which: Array) -> bool:
        try:
            return bool(np.isfinite(original.responses(original.table(np.where(which, blank, typical)[None]))).all())
        except REJECTIONS:
            return False

    every = takes(tried)
    return replace(
        schema,
        variables=tuple(
            variable
            if variable.dummies or every or takes(np.arange(len(schema)) == j)
            else replace(variable, accepts_missing=False, levels=variable.levels[:-1])
            for j, variable in enumerate(schema.variables)
        ),
    )


def freeze(original: Original, signals: Sequence[Signal], typical: Array, classes: tuple[Any, ...]) -> Model:
    """Numbers keep their traced operations. Each level's effect is measured, by putting it in a typical row."""
    schema, core = original.schema, original.core
    probes = np.tile(typical, (schema.starts[-1] + 1, 1))
    probes[np.arange(schema.starts[-1]), schema.level_variable] = schema.level_index
    try:
        preprocessed = original.preprocessed(original.table(probes))
    except REJECTIONS as error:
        raise ConfexError(f"The model does not take every level of the categorical features: {error}") from error
    measured = _as_inputs(preprocessed, original)
    at_levels, at_typical = measured[:-1], measured[-1]

    terms: dict[Term, int] = {}
    entries, table = [], np.zeros_like(at_levels)
    for i, signal in enumerate(signals):
        for (column, operations), weight in signal.parts.items():
            if schema.is_choice[j := schema.index(column)]:
                table[schema.levels_of(j), i] = at_levels[schema.levels_of(j), i] - (
                    at_typical[i] if signal.mixed else 0
                )
            else:
                if schema.variables[j].single and not (operations and operations[0].single):
                    operations = (TO_SINGLE, *operations)
                entries.append((terms.setdefault(Term(j, operations), len(terms)), i, weight))
    weights = np.zeros((len(terms), len(signals)))
    for t, i, weight in entries:
        weights[t, i] = weight
    inputs = Inputs(tuple(terms), weights, table, schema.starts, np.zeros(len(signals)))
    mixed = np.array([signal.mixed for signal in signals])
    inputs = replace(inputs, offset=np.where(mixed, at_typical - inputs(typical[None])[0], 0.0))

    function = core.function
    if core.sparse_is_missing and hasattr(preprocessed, "toarray") and isinstance(function, Ensemble):
        function = replace(function, zero_missing=np.ones_like(function.zero_missing))
    single = core.single or any(variable.single for variable in schema.variables)
    return Model(inputs, function, classes, core.cutoff, single)


def _as_inputs(preprocessed: Any, original: Original) -> Array:
    """Numbers (n, m), with native categories as the codes that the trees compare."""
    core = original.core
    frame = preprocessed if isinstance(preprocessed, pd.DataFrame) else pd.DataFrame(dense(preprocessed))
    columns = []
    for i, (_, column) in enumerate(frame.items()):
        known = core.categories.get(i)
        if known is None and i in core.categories and isinstance(column.dtype, pd.CategoricalDtype):
            known = list(column.dtype.categories)
        if known is None:
            columns.append(as_numbers(column.to_numpy()))
        else:
            code = {value: k for k, value in enumerate(known) if not pd.isna(value)}
            columns.append(np.array([code.get(value, np.nan) for value in column.tolist()], dtype=float))
    inputs = np.column_stack(columns)
    return inputs if core.missing_code is None else np.where(inputs == core.missing_code, np.nan, inputs)


def compare(model: Model, original: Original, frame: pd.DataFrame, values: Array) -> None:
    """Refuse a frozen model that does not give the original's responses on the calibration rows."""
    core = original.core
    for start in range(0, len(frame), COMPARED_AT_ONCE):
        rows = slice(start, start + COMPARED_AT_ONCE)
        try:
            theirs = original.responses(original.given(frame.iloc[rows]))
        except REJECTIONS as error:
            raise ConfexError(f"The model cannot predict on the calibration rows: {error}") from error
        outputs = model.outputs(values[rows])
        ours = outputs if core.probabilities is None else core.probabilities(outputs)
        scale = 1 + np.abs(outputs).max(axis=1, keepdims=True)
        apart = ~(np.abs(ours - theirs) <= AGREEMENT[model.single] * scale).all(axis=1)
        if apart.any():
            row = int(apart.argmax())
            for name, column in frame.items():
                if len({entry is None for entry in column[column.isna()]}) > 1:
                    raise ConfexError(f"Column {name!r} has both None and NaN, which the model tells apart. Use one.")
            raise refusal(
                original.model,
                f"on calibration row {start + row + 1} it gives {theirs[row].round(6).tolist()}, and its "
                f"extracted form gives {ours[row].round(6).tolist()}",
            )
