"""The settings that say how sources are read."""

import codecs
import os
from datetime import date
from typing import Annotated, Any, ClassVar, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Frozen(BaseModel):
    """Settings cannot change during a run, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def listed(value: object) -> object:
    return (value,) if isinstance(value, str | os.PathLike | dict) else value


def _known_zone(zone: str | None) -> str | None:
    try:
        pc.assume_timezone(pa.array([0], pa.timestamp("us")), zone or "UTC")
    except pa.ArrowInvalid:
        raise ValueError(f"{zone!r} is no time zone; try UTC, Asia/Shanghai or +08:00") from None
    return zone


def _codec_name(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError as error:
        raise ValueError(str(error)) from None


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
# YAML reads an unquoted date as a date.
Time = Annotated[str | None, BeforeValidator(lambda v: str(v) if isinstance(v, date | int) else v)]
Path = Annotated[
    str | None, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
]
Encoding = Annotated[str, AfterValidator(_codec_name)]


class Reading(Frozen):
    text: Names = Field(
        (), description="Columns that hold the text. Rows are then documents, whatever the layout."
    )
    id: str | None = Field(None, description="A column of unique ids. Otherwise ids are hashes.")
    label: str | None = Field(None, description="The column that holds the label.")
    group: Names = Field(
        (), description="Columns, such as a user or a session, whose rows belong together."
    )
    time: str | None = Field(None, description="The column that holds each row's time.")
    image: str | None = Field(
        None, description="The column of pictures; short for `images.column`."
    )
    timezone: Annotated[str | None, AfterValidator(_known_zone)] = Field(
        None, description="Of times that state none: `UTC`, `Asia/Shanghai`, `+08:00`."
    )
    encoding: Encoding = Field(
        "utf-8", description="The encoding of text files, such as `gb18030` or `utf-16`."
    )
    header: bool = Field(
        True, description="Whether CSV files name their columns. If not: `column_1`, `column_2`."
    )
    plain_text: Literal["lines", "files"] = Field(
        "lines", description="Whether each line of a `.txt` file is a row, or each file."
    )

    needs_answers: ClassVar[bool] = True
    # Whether records are stored as they come, and whether they still need a known layout.
    as_is: ClassVar[bool] = False
    needs_layout: ClassVar[bool] = True

    def without_answers(self, **changes: Any) -> "Reading":
        own = {name: getattr(self, name) for name in Reading.model_fields}
        return _Questions.model_construct(**own | changes)

    def unconverted(self, needs_layout: bool = False) -> "Reading":
        return (_Unconverted if needs_layout else _Records).model_construct(
            **{name: getattr(self, name) for name in Reading.model_fields}
        )


class _Unconverted(Reading):
    as_is: ClassVar[bool] = True


class _Records(_Unconverted):
    needs_layout: ClassVar[bool] = False


class _Questions(Reading):
    """For rows that are only compared, where a prompt with no answer is a whole record."""

    needs_answers: ClassVar[bool] = False


class Reference(Frozen):
    """A table that the sources are compared with, and how to read it."""

    path: str
    text: Names = ()
    id: str | None = None
    encoding: Encoding | None = None
    header: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        own = given if isinstance(given, dict) else {"path": given}
        is_path = isinstance(own.get("path"), os.PathLike)
        return own | {"path": os.fspath(own["path"])} if is_path else own


class Baseline(Reference):
    """Other rows of the same data, and so read just as the sources are."""
