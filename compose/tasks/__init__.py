"""Tasks are data: a YAML file, a table of rows, and the prompts made from them."""

from compose.tasks.entries import Prompt
from compose.tasks.probed import ProbeTexts, probe_texts, word_ranges
from compose.tasks.prompts import Questions, multiple_choice, questions
from compose.tasks.task import Task, load_task, split_limits

__all__ = [
    "ProbeTexts",
    "Prompt",
    "Questions",
    "Task",
    "load_task",
    "multiple_choice",
    "probe_texts",
    "questions",
    "split_limits",
    "word_ranges",
]
