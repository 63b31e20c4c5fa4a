from itertools import chain
from pathlib import Path
from typing import Annotated

from assistant.tables import guarded
from assistant.transfer.classifier import TextClassifier
from assistant.transfer.documents import read_domain
from assistant.transfer.options import TransferOptions
from bam.errors import InputError
from bam.text_output import atomic_text

from ..arguments import FLAT, LocalOutput
from ..outputs import check_output
from ..terminal import progress_bars, say


def transfer(
    *,
    source: tuple[Path, ...] = (),
    target: tuple[Path, ...],
    output: LocalOutput,
    save: str | None = None,
    classifier: str | None = None,
    options: Annotated[TransferOptions, FLAT] = TransferOptions(),
    encoding: str = "utf-8",
) -> None:
    """Label the documents of new domains from the labels of others, one label a line.

    Args:
        source: Labelled documents: SVMlight, or CSV of text,label. Repeat it for more domains.
        target: Documents to label. The labels of several targets follow one another.
        save: Write a classifier for new documents to this file.
        classifier: Label with a file that --save wrote, instead of learning from sources.
        encoding: Of the files that are read.
    """
    if bool(source) == bool(classifier) or (save and classifier):
        problem = "It is not clear what to label with"
        raise InputError(problem, "Give --source, perhaps with --save, or else --classifier")
    check_output(output, *source, *target, classifier)
    if save:
        check_output(save, *source, *target)
    targets = [read_domain(path, False, encoding) for path in target]
    if classifier:
        model = TextClassifier.load(classifier)
        labels = [model.label(domain) for domain in targets]
    else:
        from assistant.transfer.learning import transfer_labels

        sources = [read_domain(path, True, encoding) for path in source]
        with progress_bars() as progress:
            result = transfer_labels(sources, targets, options, progress)
        labels = result.labels
        if result.warning:
            say(f"Logistic regression gives the labels. {result.warning}. --no-rehearse forces QTL")
        if save:
            result.classifier().save(save)
    with atomic_text(output) as file:
        file.writelines(f"{guarded(label)}\n" for label in chain.from_iterable(labels))
    say(f"Wrote {output}: {sum(map(len, labels)):,} labels")
