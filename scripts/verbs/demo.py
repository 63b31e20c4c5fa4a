from pathlib import Path

from ..arguments import Jobs, LocalOutput
from ..experiment import Experiment, run_experiment
from ..synthesis import make_corpus
from ..terminal import progress_bars, say
from .run import print_results


def demo(*, output: LocalOutput = Path("demo"), jobs: Jobs = None) -> None:
    """Make some synthetic speech, and run the whole job on it."""
    folder = output / "speech"
    say(f"Making synthetic speech in {folder}. Its error rates say nothing of real speech.")
    speech = make_corpus(folder)
    with progress_bars() as progress:
        results = run_experiment(Experiment(**vars(speech)), output, jobs, progress)
    print_results(results, "Word error rate on synthetic speech")
