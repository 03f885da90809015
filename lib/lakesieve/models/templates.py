"""Chat templates, rendered as Transformers renders them. They are strangers' code, so they run in
Jinja's sandbox, with limits on their loops and on what they build."""

import json
import threading
from collections.abc import Callable, Sized
from datetime import datetime
from typing import Any, ClassVar, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from lakesieve.errors import InputError

MOST_STEPS, MOST_CHARACTERS = 2_000_000, 1 << 28
# A template that prints the date must give the same tokens on any day.
TODAY = datetime(2025, 1, 1)
Render = Callable[[dict[str, Any]], str]


class RefusalError(Exception):
    """The template does not take this chat."""


class _Generation(Extension):
    """Some templates mark answers with this tag, which changes no text."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        self.spent = threading.local()
        self.filters |= {"tojson": _tojson, "counted": self._counted}
        self.globals |= {"raise_exception": _refuse, "strftime_now": TODAY.strftime}

    def _counted(self, values: Any) -> Any:
        self.spent.steps += len(values) if isinstance(values, Sized) else 1
        if self.spent.steps > MOST_STEPS:
            raise SecurityError(f"its loops take over {MOST_STEPS:,} steps")
        return values

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if not all(abs(n) < 1 << 64 for n in (left, right) if isinstance(n, int)):
            raise SecurityError("it builds a huge value")
        sizes = [len(own) if isinstance(own, Sized) else 0 for own in (left, right)]
        times = max((own for own in (left, right) if isinstance(own, int)), default=0)
        if max(sizes) * times > MOST_STEPS or (operator == "**" and right > 64):
            raise SecurityError("it builds a huge value")
        return super().call_binop(context, operator, left, right)


def _tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, default=str, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def compiled(source: str) -> Render:
    sandbox = _Sandbox()
    try:
        tree = sandbox.parse(source)
        for loop in tree.find_all(nodes.For):
            loop.iter = nodes.Filter(loop.iter, "counted", [], [], None, None, lineno=loop.lineno)
        sandbox.spent.steps = 0
        template = sandbox.from_string(tree.set_environment(sandbox))  # type: ignore[arg-type]
    except TemplateSyntaxError as error:
        raise InputError(f"the chat template is broken at line {error.lineno}: {error}") from None
    known = dict(template.globals)

    def render(variables: dict[str, Any]) -> str:
        sandbox.spent.steps, pieces, size = 0, [], 0
        try:
            # `Template.render` would copy the globals through a ChainMap for each chat.
            for piece in template.root_render_func(template.new_context(known | variables, True)):
                pieces.append(piece)
                if (size := size + len(piece)) > MOST_CHARACTERS:
                    raise SecurityError("it builds a huge value")
        except SecurityError as error:
            raise InputError(f"the chat template is unsafe: {error}") from None
        except Exception as error:
            raise RefusalError(str(error)) from None
        return "".join(pieces)

    return render
