"""The public object: calibrate, explain, save."""

from confex.explainer.batch import Batch
from confex.explainer.cells import Cell
from confex.explainer.explainer import Explainer, load, opened
from confex.explainer.explanation import Change, Evidence, Explanation

__all__ = ["Batch", "Cell", "Change", "Evidence", "Explainer", "Explanation", "load", "opened"]
