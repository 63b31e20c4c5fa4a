from typing import Annotated

from ..arguments import FLAT, Jobs, LocalOutput
from ..experiment import Experiment, Results, run_experiment
from ..terminal import print_table, progress_bars


def run(experiment: Annotated[Experiment, FLAT], *, output: LocalOutput, jobs: Jobs = None) -> None:
    """Train a first pass and a BAM, tune them, and test them. It resumes where it stopped."""
    with progress_bars() as progress:
        results = run_experiment(experiment, output, jobs, progress)
    print_results(results, "Word error rate on the test set")


def print_results(results: Results, title: str) -> None:
    times = [(stage, f"{seconds:.1f}") for stage, seconds in results.seconds.items()]
    print_table("Time", ("Stage", "Seconds"), times)
    before, after = results.first_pass_wer, results.rescored_wer
    change = f"{after / before - 1:+.1%}" if before else ""
    interval = "{:+.2f} to {:+.2f}".format(*results.change_interval)
    rows = [
        ("First pass", f"{before:.2f}"),
        ("Rescored with the BAM", f"{after:.2f}", change, interval),
        ("Oracle of the lists", f"{results.oracle_wer:.2f}"),
    ]
    print_table(title, ("System", "WER, %", "Change", "95% interval, points"), rows)
