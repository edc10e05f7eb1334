"""A first task file for a table. Small recognisers each know one shape of table, or say why they are unsure."""

from compose.tasks.starter.columns import Columns
from compose.tasks.starter.draft import Draft
from compose.tasks.starter.recognisers import recognise

__all__ = ["Columns", "Draft", "recognise"]
