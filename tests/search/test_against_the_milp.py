"""On tables too fine for brute force, the search of ensembles agrees with HiGHS on the single MILP."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from oracles import assert_exact, explainer_for, fitted
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import confex
from confex.search.networks import engine as networks
from confex.search.trees import engine as trees

RULES = [
    "debt + amount <= 0.45 * income",
    "debt <= 0.2 * income",
    "amount + 3000 * rate <= 14000",
    "change(income) == -2 * change(debt)",
    "change(rate) >= 0.0002 * change(income)",
]
MODELS = {
    "lightgbm": LGBMClassifier(n_estimators=6, learning_rate=0.4, num_leaves=7, verbose=-1, n_jobs=1),
    "forest": RandomForestClassifier(6, max_depth=4, random_state=0),
}


def table(n, seed, classes):
    random = np.random.default_rng(seed)
    z = random.uniform(size=(n, 4))
    rows = pd.DataFrame(
        (z * [60_000, 20_000, 20_000, 3] + [20_000, 0, 0, 0]), columns=["income", "debt", "amount", "rate"]
    )
    logits = z @ np.random.default_rng(classes).normal(0, 5, (4, classes))
    labels = (logits - logits.mean(axis=0) + random.gumbel(size=logits.shape) / 2).argmax(axis=1)
    return rows.round({"income": 0, "debt": 0}), labels


@functools.cache
def case(family, classes):
    model = clone(MODELS[family]).fit(*table(800, 0, classes))
    explainer = confex.Explainer(model, *table(300, 1, classes), target=1, method="split", alpha=0.25)
    rows = table(200, 2, classes)[0]
    return explainer, rows[model.predict(rows) != 1]


@settings(max_examples=40)
@given(
    st.sampled_from(list(MODELS)),
    st.sampled_from([2, 5]),
    st.integers(0, 50),
    st.sets(st.sampled_from(RULES), max_size=2).map(sorted),
    st.sampled_from([None, None, 2]),
)
def test_links_and_many_classes(family, classes, place, rules, max_changes):
    explainer, rows = case(family, classes)
    ours, theirs = (
        explainer.explain(rows.iloc[place], rules=rules, max_changes=max_changes, strategy=strategy, time_limit=60)
        for strategy in ("auto", "monolithic")
    )
    assert ours.status in ("optimal", "infeasible")
    assert ours.status == theirs.status
    assert not ours.found or ours.distance == pytest.approx(theirs.distance, rel=2e-4)


@pytest.mark.parametrize("family", ["deep", "lightgbm", "forest"])
def test_a_search_that_stalls_is_still_exact(family, monkeypatch):
    for engine in (networks, trees):
        monkeypatch.setattr(engine, "SLICE", 1)
        monkeypatch.setattr(engine, "PATIENCE", -1)
    assert_exact(explainer_for(fitted(family, 3), 3, alpha=0.2), fitted(family, 3), rows=12)
