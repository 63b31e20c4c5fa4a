"""The text of a Praat TextGrid."""

from collections.abc import Iterator

_Span = tuple[float, float, str]
Tiers = dict[str, list[_Span]]
"""Each tier's labelled spans, in seconds and in order of time."""


def format_textgrid(tiers: Tiers, seconds: float) -> Iterator[str]:
    """The long format, for a recording that lasts `seconds`."""
    yield (
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = {seconds}\n'
        f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    )
    for number, (name, labelled) in enumerate(tiers.items(), 1):
        spans = _covering(labelled, seconds)
        yield (
            f'    item [{number}]:\n        class = "IntervalTier"\n'
            f"        name = {_quoted(name)}\n"
            f"        xmin = 0\n        xmax = {seconds}\n        intervals: size = {len(spans)}\n"
        )
        for index, (first, last, text) in enumerate(spans, 1):
            yield (
                f"        intervals [{index}]:\n            xmin = {first}\n"
                f"            xmax = {last}\n            text = {_quoted(text)}\n"
            )


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _covering(labelled: list[_Span], seconds: float) -> list[_Span]:
    """Spans that cover the recording exactly: empty in the gaps, and cut where they overlap."""
    spans: list[_Span] = []
    time = 0.0
    for first, last, text in labelled:
        start, end = (min(max(edge, time), seconds) for edge in (first, last))
        spans += (time, start, ""), (start, end, text)
        time = end
    return [span for span in (*spans, (time, seconds, "")) if span[0] < span[1]]
