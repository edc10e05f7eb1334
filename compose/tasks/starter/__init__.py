"""A first task file for a table. A few plain layouts are recognised. For any other, it says what is unclear."""

from compose.tasks.starter.columns import NESTED, Columns
from compose.tasks.starter.recognisers import recognise

__all__ = ["NESTED", "Columns", "recognise"]
