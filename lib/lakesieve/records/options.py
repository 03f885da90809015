"""The settings that say how sources are read."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Frozen(BaseModel):
    """Settings cannot change during a run, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _codec_name(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError as error:
        raise ValueError(str(error)) from None


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Reading(Frozen):
    text: Names = Field(
        (), description="Columns that hold the text. Rows are then documents, whatever the layout."
    )
    id: str | None = Field(None, description="A column of unique ids. Otherwise ids are hashes.")
    label: str | None = Field(None, description="The column that holds the label.")
    encoding: Annotated[str, AfterValidator(_codec_name)] = Field(
        "utf-8", description="The encoding of text files, such as `gb18030` or `utf-16`."
    )
    header: bool = Field(
        True, description="Whether CSV files name their columns. If not: `column_1`, `column_2`."
    )
    plain_text: Literal["lines", "files"] = Field(
        "lines", description="Whether each line of a `.txt` file is a row, or each file."
    )
