"""The search for the nearest point."""

from confex.compiled import announced
from confex.models import Model, Network
from confex.search.best_first import best_first
from confex.search.direct import DirectEngine
from confex.search.networks import engine as network_engine
from confex.search.task import Incumbent, Outcome, Regions, Task
from confex.search.trees import engine as tree_engine

__all__ = ["Outcome", "Regions", "Task", "prepare", "search"]


def search(task: Task) -> Outcome:
    """The default strategy: cell by cell."""
    incumbent = Incumbent(task)
    if isinstance(task.model.function, Network):
        engine = network_engine.NetworkEngine(incumbent)
        return best_first(incumbent, engine, engine.screen if engine.screens else None)
    return best_first(incumbent, (DirectEngine if task.model.oblique else tree_engine.TreeEngine)(incumbent))


def prepare(model: Model) -> None:
    """Do the work that all rows share."""
    with announced():
        if isinstance(model.function, Network) or model.oblique:
            network_engine.compile_kernels()
        else:
            tree_engine.compile_kernels()
