"""Safety, cost and time of the conformal planners. Each part prints a Markdown table.

Every planner of a table drives the same missions, in turn, so that their CPU times compare. No mission is dropped.
"""

import argparse
from dataclasses import replace

import numpy as np
import planning_pedestrians as pedestrians
from matplotlib import pyplot
from scipy.stats import binomtest

from confex.errors import ConfexError
from confex.sequential.planning import (
    ConformalControl,
    Iterative,
    LinearPredictor,
    Planner,
    Sequential,
    arena,
    calibrate,
    draw,
)

ALPHAS = (0.05, 0.1, 0.15, 0.2)
THREE = {name: name for name in ("sequential", "average", "iterative")}
COLUMNS = "no collision | safe arrival (95% interval) | and no fallback | cost | saving | ms a step | ratio | slowest"


class Ceiling(Sequential):
    """All of alpha at every step. Not safe: it shows the most that any allocation could shrink the regions."""

    def rule(self, calibration, alpha):
        def decide(now):
            risks = np.full(now.program.left, alpha)
            return now.attempt(risks, calibration.ranked.radii(len(now.earlier), risks, 1.0))

        return decide


class StraightStart(Sequential):
    """Sequential CP whose first solve starts from the straight line, without the search for a detour."""

    def rule(self, calibration, alpha):
        decide = super().rule(calibration, alpha)

        def straight(now):
            if not now.earlier:
                radii = calibration.pooled.radii(0, now.budget.even(), 1.0)
                keep_out = np.outer(radii, np.ones(calibration.obstacles)) + arena.CLEARANCE
                now = replace(now, guess=now.program.solve(now.guess, now.goal, now.forecast, keep_out) or now.guess)
            return decide(now)

        return straight


def generated(missions, **walkers):
    sizes = (2000, 2000, 8000, missions)
    training, first, second, test = (arena.crossings(size, seed, **walkers) for seed, size in enumerate(sizes))
    return calibrate(LinearPredictor.fit(training, arena.STEPS), first, second, arena.STEPS), test


def drive(planners, test, start=arena.START, goal=arena.GOAL):
    missions = {name: [] for name in planners}
    for tracks in test:
        for name, planner in planners.items():
            missions[name].append(planner.run(start, goal, tracks))
    return missions


def compare(label, problem, calibration, test, alpha, policies, **route):
    planners = {name: Planner(problem, calibration, alpha, policy) for name, policy in policies.items()}
    missions = drive(planners, test, **route)
    report(label, missions)
    return missions


def header(title, first):
    print(f"\n{title}\n\n| {first} | policy | {COLUMNS} |\n|" + " --- |" * (COLUMNS.count("|") + 3))


def report(label, missions):
    """One line a planner. The saving, with its standard error, and the time ratio are against the first planner."""
    costs = {name: np.array([mission.cost for mission in runs]) for name, runs in missions.items()}
    times = {name: 1000 * np.array([[s.seconds for s in m.steps] for m in runs]) for name, runs in missions.items()}
    reference = next(iter(missions))
    for name, runs in missions.items():
        safe = np.array([mission.arrived and not mission.collided for mission in runs])
        interval = binomtest(int(safe.sum()), len(runs)).proportion_ci()
        share = costs[name].mean() / costs[reference].mean()
        error = (costs[name] - share * costs[reference]).std() / np.sqrt(len(runs)) / costs[reference].mean()
        cells = [
            f"{np.mean([not mission.collided for mission in runs]):.1%}",
            f"{safe.mean():.1%} ({100 * interval.low:.1f} to {100 * interval.high:.1f})",
            f"{np.mean(safe & [not mission.fallbacks for mission in runs]):.1%}",
            f"{costs[name].mean():.2f}",
            "" if name == reference else f"{1 - share:.1%} ± {100 * error:.1f}",
            f"{times[name].mean():.1f}",
            f"{times[name].mean() / times[reference].mean():.2f}",
            f"{times[name].max():.0f}",
        ]
        print(f"| {label} | {name} | {' | '.join(cells)} |", flush=True)


def policies(problem, options):
    calibration, test = generated(options.missions)
    header(f"Three policies, {len(test)} generated missions", "alpha")
    notes = []
    for alpha in ALPHAS:
        missions = compare(alpha, problem, calibration, test, alpha, THREE | {"ceiling": Ceiling()})
        for name in ("average", "iterative"):
            spent = np.array([sum(mission.spent) for mission in missions[name]])
            first = 1000 * np.mean([mission.steps[0].seconds for mission in missions[name]])
            notes.append(
                f"{alpha} {name}: posterior risk {spent.mean():.4f} a mission, over alpha in {(spent > alpha).sum()}; "
                f"first step {first:.0f} ms"
            )
    print("", *notes, sep="\n")


def baselines(problem, options):
    calibration, test = generated(options.few)
    header(f"Baselines, {len(test)} generated missions", "alpha")
    for alpha in ALPHAS:
        others = {name: name for name in ("sequential", "adaptive", "recursively_feasible")}
        if alpha == 0.1:
            others |= {f"conformal_control, rate {rate}": ConformalControl(rate) for rate in (5, 50, 500)}
        compare(alpha, problem, calibration, test, alpha, others)


def causes(problem, options):
    header(f"What the saving depends on, alpha 0.1, {options.few} generated missions", "change")
    calibration, test = generated(options.few)
    settled = {"iterative, tolerance 0.0001": Iterative(tolerance=1e-4, rounds=50)}
    compare("none", problem, calibration, test, 0.1, {"sequential": "sequential", "iterative": "iterative"} | settled)
    straight = {"sequential, straight start": StraightStart(), "iterative": "iterative"}
    compare("first guess", problem, calibration, test, 0.1, straight)
    for label, walkers in {"twice the noise": {"noise": 2.0}, "Student's t(3) noise": {"tail": 3.0}}.items():
        compare(label, problem, *generated(options.few, **walkers), 0.1, THREE)


def shift(problem, options):
    """Walkers are three times as erratic when the first starts above the axis: a quarter of runs, then nine tenths."""

    def mixture(runs, seed, share):
        erratic = np.random.default_rng([seed, 1]).random(runs) < share
        tracks = np.where(erratic[:, None, None, None], *(arena.crossings(runs, seed, noise) for noise in (3.0, 1.0)))
        tracks[..., 1] *= np.where(erratic == (tracks[:, 0, 0, 1] > 0), 1, -1)[:, None, None]
        return tracks

    def ratio(histories):
        return np.where(histories[:, 0, 0, 1] > 0, 0.9 / 0.25, 0.1 / 0.75)

    training, first, second = (mixture(runs, seed, 0.25) for seed, runs in enumerate((2000, 2000, 8000)))
    predictor, test = LinearPredictor.fit(training, arena.STEPS), mixture(options.few, 3, 0.9)
    header(f"Distribution shift, alpha 0.1, {len(test)} generated missions", "calibration")
    notes = []
    for label, weights in {"plain": None, "weighted": ratio}.items():
        calibration = calibrate(predictor, first, second, arena.STEPS, weights)
        missions = compare(label, problem, calibration, test, 0.1, {name: name for name in ("sequential", "iterative")})
        escapes = np.mean([escaped(mission) for mission in missions["sequential"]])
        notes.append(f"{label}, sequential: a walker left its one-step region in {escapes:.1%} of missions")
    print("", *notes, sep="\n")


def escaped(mission):
    pairs = zip(mission.steps, mission.obstacles[1:], strict=True)
    return any((np.linalg.norm(seen - step.centres[0], axis=1) > step.radii[0]).any() for step, seen in pairs)


def real(_, options):
    training, first, second, test = pedestrians.parts(options.data)
    calibration = calibrate(LinearPredictor.fit(training, pedestrians.STEPS), first, second, pedestrians.STEPS)
    problem, test = arena.bicycle(pedestrians.PERIOD), test[: options.missions]
    sizes = f"{len(training)} training runs, {len(first)} and {len(second)} calibration runs, {len(test)} missions"
    header(f"Real pedestrians: {sizes}", "alpha")
    for alpha in (0.05, 0.2):
        missions = compare(
            alpha, problem, calibration, test, alpha, THREE, start=pedestrians.START, goal=pedestrians.GOAL
        )
    if options.picture:
        figure, panels = pyplot.subplots(1, 3, figsize=(14, 6), sharex=True, sharey=True, layout="constrained")
        for (name, runs), axes in zip(missions.items(), panels, strict=True):
            axes.set_title(f"{name}: {draw(runs[0], axes=axes).get_title()}")
        figure.savefig(options.picture, dpi=100)


def main():
    parts = {"policies": policies, "baselines": baselines, "causes": causes, "shift": shift, "pedestrians": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, help="by default all; pedestrians only with --data")
    parser.add_argument("--missions", type=int, default=500, help="for policies and pedestrians")
    parser.add_argument("--few", type=int, default=150, help="missions for the other parts")
    parser.add_argument("--data", metavar="FOLDER", help="holds pedestrians_{eth,hotel,zara1}.csv.gz")
    parser.add_argument("--picture", metavar="FILE", help="draw the first mission among the real pedestrians")
    options = parser.parse_args()
    chosen = options.parts or [name for name in parts if name != "pedestrians" or options.data]
    if "pedestrians" in chosen and not options.data:
        parser.error("the pedestrians part needs --data FOLDER")
    problem = arena.bicycle()
    try:
        for name in chosen:
            parts[name](problem, options)
    except ConfexError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
