"""The JSON that goes in and out."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bam.nbest import Hypothesis, NBest

MAX_ENTRIES, MAX_LIST_CHARACTERS = 10_000, 300_000
MAX_RATE = 192_000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Circumstances(_Strict):
    """What a client may say of a request."""

    device: str = Field("", max_length=128, description="The device's class, such as `car`.")
    location: str = Field("", max_length=128, description="Such as `paris`.")
    context: str = Field("", max_length=128, description="The dialogue's state, for the arbiter.")
    nbest: int = Field(10, ge=1, le=100, description="The most hypotheses to return.")
    log: bool = Field(True, description="False keeps the request out of the log.")


class Opening(Circumstances):
    """The first message of a stream."""

    rate: int = Field(ge=1, le=MAX_RATE)
    token: str = ""


class Entries(_Strict):
    entries: list[Annotated[str, Field(max_length=200)]] = Field(
        max_length=MAX_ENTRIES, examples=[["Anna Kowalski", "Mum"]]
    )

    @model_validator(mode="after")
    def _short_enough(self) -> Self:
        if sum(map(len, self.entries)) > MAX_LIST_CHARACTERS:
            raise ValueError(f"the entries have over {MAX_LIST_CHARACTERS:,} characters in all")
        return self


class Correction(_Strict):
    text: str = Field(max_length=5000, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")


class FilledClass(BaseModel):
    tag: str
    text: str
    source: Literal["user", "device", "location", "default"]


class Answer(BaseModel):
    """It is also a line of an N-best file."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: str
    text: str
    confidence: float | None = Field(None, description="The expected share of right words.")
    word_confidences: tuple[float, ...] | None = None
    hypotheses: tuple[Hypothesis, ...] = Field(description="The N-best list, best first.")
    classes: tuple[FilledClass, ...] = Field((), description="The classes that the text fills.")
    profile: str | None = Field(None, description="The method of the voice profile in use.")
    label: str | None = Field(None, description="The classifier's prediction for the text.")
    side: Literal["embedded", "cloud"] = "embedded"

    @property
    def nbest(self) -> NBest:
        return NBest(self.id, self.hypotheses, self.confidence, self.word_confidences)


class Stored(BaseModel):
    entries: int
    unpronounced: list[str] = Field(description="Entries that are kept, but are never recognised.")


class Holdings(BaseModel):
    profile: str | None
    classes: list[str]


class Token(BaseModel):
    token: str
    expires: int = Field(description="Unix time.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    rate: int = Field(description="The model's sample rate.")
    classes: list[str] = Field(description="The tags of the language model.")
    logging: bool


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, and what to do about it.")
