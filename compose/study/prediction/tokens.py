"""A probe applied to the state of each token of a text."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from compose.conversations import turns_of
from compose.engine.backbone import Backbone
from compose.engine.state_requests import each_token
from compose.study.prediction.folds import FoldEnsemble
from compose.tasks import ProbeTexts


def token_logits(
    backbone: Backbone, classifier: FoldEnsemble, text: ProbeTexts, fold: int | None
) -> tuple[pd.DataFrame, Tensor]:
    """Give a row for each token of one text, and their logits [tokens, outputs].

    `in_span` marks the tokens among which the probe's pooling chooses. The others are unlike any that it was fitted on.
    """
    encoder, (runs,) = backbone.encoder, each_token(backbone.encoder, text.texts, text.pooling)
    if runs[0].tokens[0] != encoder.prompts(text.texts)[0][0]:
        encoder = encoder.started
    (pieces,) = encoder.pieces(text.texts)
    tokens = pd.DataFrame(pieces, columns=["position", "token", "turn"]).astype({"turn": "Int64"})
    tokens["role"] = tokens["turn"].map(dict(enumerate(turn.role for turn in turns_of(text.texts[0]))))
    tokens["in_span"] = tokens["position"].isin([at for run in runs for at in range(run.start, run.stop)])
    (states,) = replace(backbone, encoder=encoder).token_states(text.texts, classifier.layers, site=text.pooling.site)
    x = states[torch.tensor(tokens["position"].to_numpy())]
    return tokens, classifier.logits(list(x.split(1)) if classifier.reads == "tokens" else x, [fold] * len(x))
