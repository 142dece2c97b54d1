"""Runs or resumes the studies of docs/results.md, and writes their tables and plots."""

import argparse
import os
import sys
from pathlib import Path

from studies import page, running
from studies.study import HOME, NAMES, Study, Trial
from studies.tables import table
from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.settings import Json

PAGE = HOME.parent / "docs" / "results.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="STUDY[/CASE]", help=", ".join(NAMES))
    parser.add_argument("--runs", type=Path, default=Path("runs/studies"), help="where runs go")
    seeds = "by default all of the study's, or with --tune 1"
    parser.add_argument("--seed", action="append", type=int, help=seeds)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="only write the page from kept figures")
    mode.add_argument("--tune", action="store_true", help="print validation scores; test nothing")
    tuning = parser.add_argument_group("with --tune")
    tuning.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    tuning.add_argument("--arm", action="append", default=[], help="by default all")
    given = parser.parse_args()
    if not given.tune and (given.set or given.arm):
        parser.error("--set and --arm need --tune: only a study's own arms are tested, together")
    for study, case in [found for name in given.only or NAMES for found in _cases(name)]:
        if given.tune:
            _tune(study, case, given)
            continue
        for seed in () if given.write else given.seed or study.seeds:
            _measure(study, case, seed, given.runs)
        page.publish(study, PAGE)


def _cases(name: str) -> list[tuple[Study, str]]:
    name, _, case = name.partition("/")
    if name not in NAMES:
        raise InputError(f"there is no study '{name}'; {suggest(name, NAMES)}")
    study = Study.load(HOME / name)
    if case and case not in study.cases:
        raise InputError(f"{name} has no case '{case}'; {suggest(case, study.cases)}")
    return [(study, found) for found in ([case] if case else study.cases)]


def _tune(study: Study, case: str, given: argparse.Namespace) -> None:
    for arm in given.arm:
        if arm not in study.arms:
            raise InputError(f"{study.name} has no arm '{arm}'; {suggest(arm, study.arms)}")
    arms = {arm: study.arms[arm] for arm in given.arm or study.arms}
    study = study.model_copy(update={"arms": arms, "controls": {}, "seeds": given.seed or [1]})
    runs = [
        _train(trial) | {"validation": running.score(study, trial, "validation")}
        for trial in list(study.trials(case, given.runs, given.set))
    ]
    print(f"\n{study.name}/{case}\n{table(study, runs, 'validation')}\n", flush=True)


def _measure(study: Study, case: str, seed: int, folder: Path) -> None:
    """No arm is tested before all are trained, and their figures are kept together."""
    if seed not in study.seeds:
        raise InputError(f"--seed: {study.name} has the seeds {', '.join(map(str, study.seeds))}")
    if study.transfer:
        running.check_transfer(study, folder)
    trials = [trial for trial in study.trials(case, folder) if trial.seed == seed]
    runs = [_train(trial) for trial in trials]
    has_curves = any(run["curve"] for run in runs)  # beside which an untrained arm is a level line
    for run, trial in zip(runs, trials, strict=True):
        splits = ["validation"] * (has_curves and not run["curve"]) + study.test_splits
        run |= {split: running.score(study, trial, split) for split in splits}
    page.keep(study, case, runs)
    print(f"\n{study.name}/{case}, seed {seed}\n{table(study, runs, 'test')}\n", flush=True)


def _train(trial: Trial) -> Json:
    before = sum(os.times()[:4])
    figures = running.train(trial)
    curve = " ".join(f"{score:.0%}" for _, score in figures["curve"])
    seconds = sum(os.times()[:4]) - before
    print(f"{trial.case}/{figures['run']}: {seconds:.0f} CPU s; validation {curve}", flush=True)
    return figures


try:
    main()
except WorldloomError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2 if isinstance(error, InputError) else 1)
