"""`lm_eval:NAME` and `lm_eval:FILE.yaml`: lm-eval's own code writes the rows of an ordinary task."""

from importlib.util import find_spec

from compose.errors import ComposeError

PREFIX = "lm_eval:"


def require_lm_eval() -> None:
    """Refuse to go on without the optional extra."""
    if find_spec("lm_eval") is None:
        raise ComposeError('lm-eval is not installed. In the folder of Compose, run: pip install ".[lm-eval]"')
