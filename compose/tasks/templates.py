"""Sandboxed templates. A row's cells are only ever values, so they stay text."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from compose.errors import ComposeError, first_line
from compose.tasks.spelling import column_key

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
_ENVIRONMENT.globals.clear()  # `range` and `dict` may be columns; `lipsum` is random
_compiled = cache(_ENVIRONMENT.from_string)
_RESERVED = {"true", "false", "none", "not", "self"}


def reference(column: str) -> str:
    """Write a column's name as a template refers to it."""
    key = column_key(column)
    return key if key.isidentifier() and key not in _RESERVED else f"_{key}"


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


def optional_columns(templates: Collection[str]) -> set[str]:
    """Return the columns that these templates use only under their own test, as in `{% if a %}{{ a }}{% endif %}`."""
    needed = {name for template in templates for name in _untested(_ENVIRONMENT.parse(template))}
    return set().union(*map(columns_of, templates)) - needed


def refuse_slips(templates: Iterable[str], columns: Iterable[str], file: str) -> None:
    """Refuse a template that would show the model what was meant as a line break, or as one of the `columns`."""
    keys = set(map(column_key, columns))
    for text in (text for template in templates for _, kind, text in _ENVIRONMENT.lex(template) if kind == "data"):
        if "\\n" in text:
            raise ComposeError(
                f"a template in {file} would show the model a backslash and an n. For a line break, put the template "
                "in double quotes. If the backslash is meant, write it as {{ '\\\\' }}."
            )
        for name in re.findall(r"\{([^{}]+)\}", text):
            if (key := column_key(name)) in keys:
                raise ComposeError(
                    f"a template in {file} would show the model {{{name}}} as it is. For the cell, write "
                    f"{{{{ {key} }}}}. If the braces are meant, write {{{{ '{{{name}}}' }}}}."
                )


@cache
def cells_only(template: str) -> str:
    """Return a template that puts the cells at the same places, and NUL characters in place of its own words."""
    parts = _ENVIRONMENT.lex(template)
    return "".join(re.sub(r"\S", "\0", text) if kind == "data" else text for _, kind, text in parts)


def fill(template: str, row: dict[str, str]) -> str:
    """Render a template with one row's cells."""
    if "{" not in template and "\r" not in template:  # as most choices are, of which a row may have hundreds
        return template
    try:
        return _compiled(template).render(row)
    except Exception as error:  # the user's expression may raise anything
        raise ComposeError(f"the template {template!r} failed: {first_line(error)}. Correct it.") from None


def _untested(node: nodes.Node) -> set[str]:
    """The names that a part of a template uses outside a test of whether they are empty."""
    if isinstance(node, nodes.Name):
        return {node.name}
    tested = _tested(node.test) if isinstance(node, nodes.If | nodes.CondExpr) else ()
    return set().union(*map(_untested, node.iter_child_nodes())).difference(tested)


def _tested(test: nodes.Node) -> Iterator[str]:
    if isinstance(test, nodes.Name):
        yield test.name
    elif isinstance(test, nodes.Not | nodes.And | nodes.Or):
        for part in test.iter_child_nodes():
            yield from _tested(part)
