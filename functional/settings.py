"""The options of the two ways of asking. Light to import, so that --help answers at once."""

from dataclasses import dataclass

from compose.errors import ComposeError

CHOOSING_ITEMS = 64
"""So many validation items choose among the prompt templates and the ways of asking."""


@dataclass(frozen=True)
class LogProbSettings:
    """The options of asking by log-probability.

    Args:
        calibration_items: The most validation items that fit the classes' biases, or 0 for none. With candidates from
            the row, up to 64 choose a template.
        length_normalised: Also divide by each candidate's characters, as `options` always does.
        pmi: Also subtract each candidate's log-probability after `pmi_context`.
        pmi_context: The prompt that holds no item.
        lens: Also score the first template from each probed layer, by the logit lens.
    """

    calibration_items: int = 512
    length_normalised: bool = False
    pmi: bool = False
    pmi_context: str = ""
    lens: bool = True

    def __post_init__(self) -> None:
        if self.calibration_items < 0:
            raise ComposeError(f"calibration_items is {self.calibration_items}. Give a count, or 0 for none.")
        if self.pmi_context and not self.pmi:
            raise ComposeError("pmi_context is given, but pmi is off. Set pmi to true.")


@dataclass(frozen=True)
class MultipleChoiceSettings:
    """The options of asking by multiple choice.

    Args:
        max_new_tokens: The longest answer. It ends sooner, with its first line.
        both_orders: Ask again with the options reversed.
        validation_items: The most validation items that choose the best way of asking.
    """

    max_new_tokens: int = 8
    both_orders: bool = True
    validation_items: int = CHOOSING_ITEMS

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1:
            raise ComposeError(f"max_new_tokens must be at least 1, not {self.max_new_tokens}.")
        if self.validation_items < 0:
            raise ComposeError(f"validation_items is {self.validation_items}. Give a count, or 0 for none.")
