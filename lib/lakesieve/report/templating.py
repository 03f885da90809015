"""What the report's and the review app's templates share. All text in them is escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from lakesieve.report import differences, wording

LOADER = PackageLoader("lakesieve.report")


def prose(text: str) -> Markup:
    """For the project's own text, where backticks stand around code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def equip(environment: Environment) -> Environment:
    environment.autoescape, environment.undefined = True, StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = True
    filters: list[Any] = [wording.words, wording.number, wording.percent, wording.moment]
    filters += [prose, differences.visible]
    environment.filters |= {own.__name__: own for own in filters}
    environment.globals |= {"wording": wording, "differences": differences}
    return environment
