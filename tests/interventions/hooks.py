"""What an edit must equal: a plain forward hook, in eager attention, on one unpadded sequence at a time."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

_BLOCKS = dict.fromkeys(["gpt2", "falcon", "bloom", "gpt_neo"], "transformer.h") | {"mamba": "backbone.layers"}


class Hooked:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
        blocks = _BLOCKS.get(self.model.config.model_type, "model.layers")
        # Layer k is the input of block k + 1, and the last layer is the input of the head.
        self.readers = [*self.model.get_submodule(blocks), self.model.get_output_embeddings()]

    def run(self, tokens, layer=0, at=range(0), change=lambda states: states):
        """Log-probabilities [tokens, vocabulary] and states [tokens, layers, width]."""
        states = []

        def hook(_, args):
            hidden = args[0].clone()
            if len(states) == layer:
                hidden[0, at.start : at.stop] = change(hidden[0, at.start : at.stop])
            states.append(hidden[0])
            return hidden, *args[1:]

        handles = [reader.register_forward_pre_hook(hook) for reader in self.readers]
        logits = self.model(torch.tensor([list(tokens)]), use_cache=False).logits[0]
        for handle in handles:
            handle.remove()
        return logits.log_softmax(-1), torch.stack(states, dim=1)

    def score(self, tokens, start, *edit):
        return self.scores([tokens], start, *edit)[0][0]

    def scores(self, wholes, start, *edit):
        """Each sequence's score from `start` on, and the states [start, layers, width] of the context they share."""
        # The last token is only predicted, so sequences that differ in no other take one pass.
        runs = {given: self.run(given, *edit) for given in {tuple(tokens[:-1]) for tokens in wholes}}
        scores = []
        for tokens in wholes:
            log_p, states = runs[tuple(tokens[:-1])]
            scores.append(sum(log_p[at - 1, tokens[at]] for at in range(start, len(tokens))))
        return scores, states[:start]
