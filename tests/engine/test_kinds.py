"""A kind of model is one class, which everything else asks."""

from unittest.mock import Mock

import pytest
import torch
import transformers

from compose import Backbone, ComposeError
from compose.engine import kinds
from compose.engine.edit import steering_sweep
from compose.engine.kinds import CausalDecoder, ModelKind
from compose.engine.lazy import LazyModel
from compose.engine.request import Response
from compose.models.spec import ModelSpec


class Counter(CausalDecoder):
    """Scores a candidate by its number of tokens, and neither generates nor can be edited."""

    can_generate = can_be_edited = False
    generate = ModelKind.generate

    def read(self, request, progress):
        return Response(torch.empty(0), torch.ones(sum(map(len, request.scored))), torch.empty(0))


def test_a_listed_kind_decides_what_a_model_does(llama_folder, plain, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [Counter, *kinds.KINDS])
    lm = Backbone.load(llama_folder)
    assert LazyModel(ModelSpec(str(llama_folder))).kind is Counter
    assert lm.score([("A", " fake gun")]).tolist() == [len(plain.tokens(" fake gun"))]
    with pytest.raises(ComposeError, match="cannot generate"):
        lm.generate(["A"])
    with pytest.raises(ComposeError, match="cannot be edited"):
        steering_sweep(lm, ["A"], [" gun"], [1], torch.ones(1, 1, 32), [1.0])


def test_the_tokenizer_loads_once_and_needs_no_weights(copy, monkeypatch):
    loads = Mock(wraps=transformers.AutoTokenizer.from_pretrained)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", loads)
    model = LazyModel(ModelSpec(str(copy)))
    weights = (copy / "model.safetensors").rename(copy / "away")
    tokens = model.encoder(chat=True).prompts(["A gun"])
    weights.rename(copy / "model.safetensors")
    assert model.backbone(chat=True).encoder.prompts(["A gun"]) == tokens
    assert loads.call_count == 1
