"""Sandboxed templates. A row's cells are only ever values, so they stay text."""

from functools import cache

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from compose.errors import ComposeError, first_line

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
_ENVIRONMENT.globals.clear()  # `range` and `dict` may be columns; `lipsum` is random
_compiled = cache(_ENVIRONMENT.from_string)


@cache
def columns_of(template: str) -> frozenset[str]:
    """Return the names of the columns that a template uses."""
    try:
        tree = _ENVIRONMENT.parse(template)
        columns = frozenset(meta.find_undeclared_variables(tree))
    except TemplateSyntaxError as error:
        raise ComposeError(
            f"the template {template!r} is malformed ({error}). Write a column as {{{{ my_column }}}}, "
            "with _ for a space and before a first digit."
        ) from None
    for part in (part for output in tree.find_all(nodes.Output) for part in output.nodes):
        if isinstance(part, nodes.Const) and not isinstance(part.value, str):
            name = str(part.value).lower()
            raise ComposeError(f"in {template!r}, {name} is a constant. For the column, write {{{{ _{name} }}}}")
    return columns


def fill(template: str, row: dict[str, str]) -> str:
    """Render a template with one row's cells."""
    try:
        return _compiled(template).render(row)
    except Exception as error:  # the user's expression may raise anything
        raise ComposeError(f"the template {template!r} failed: {first_line(error)}. Correct it.") from None
