"""llama.cpp in float32, through its C interface, with the prompt cache of its server.

As in the server, slots share each batch, and a slot keeps what its next text has in common with its last. Each slot
gets a run of the sorted texts, which is the best order for that. The server itself cannot score a given continuation.

Its micro-batch keeps the default of 512 tokens, since sizes from 128 to 1,536 scored equally fast.
"""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.peers.peer import Pairs, Peer, Stop, Tokens, first_predicting, shared_length, summed

Slot = Generator[tuple[Tokens, int], Tensor, None]
"""Asks to read some tokens, and is sent their logits from the given position on."""

_CELLS = 8192
_MOST_SLOTS = 128


class LlamaCpp(Peer):
    """A model of Llama's layout, which is converted into `folder` on first use."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        if not (converted := folder / "float32.gguf").exists():
            _convert(name, converted)
        llama.set_verbose(False)
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(bytes(converted), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = _CELLS
        options.n_seq_max, options.kv_unified = _MOST_SLOTS, True
        options.n_threads = options.n_threads_batch = torch.get_num_threads()
        # Its flash attention would round the keys and values to float16.
        options.type_k = options.type_v = llama.GGML_TYPE_F32
        options.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = llama.llama_init_from_model(model, options)
        self.memory, self.batch = llama.llama_get_memory(self.context), llama.llama_batch_init(_CELLS, 0, 1)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def scores(self, pairs: Pairs, batch_size: int) -> Tensor:
        groups, scores = self.by_input(pairs), torch.empty(len(pairs))

        def score(inputs: list[Tokens]) -> Slot:
            before, known_from, log_p = (), 0, torch.empty(0, self.vocabulary)
            for tokens in inputs:
                first, common = first_predicting(groups[tokens]), shared_length([before, tokens])
                known = log_p[first - known_from : common - known_from] if known_from <= first < common else log_p[:0]
                logits = yield tokens, first + len(known)
                before, known_from, log_p = tokens, first, torch.cat([known, logits.log_softmax(dim=-1)])
                for place, pair in groups[tokens].items():
                    scores[place] = summed(log_p, pair)

        self._serve(score, list(groups), min(map(first_predicting, groups.values())), batch_size)
        return scores

    def generate(self, prompts: Sequence[str], limit: int, stop: Stop, batch_size: int) -> list[list[int]]:
        encoded = self.encode(prompts)
        answers: dict[Tokens, list[int]] = {tokens: [] for tokens in encoded}

        def write(inputs: list[Tokens]) -> Slot:
            for prompt in inputs:
                new = answers[prompt]
                while len(new) < limit and self.tokenizer.eos_token_id not in new and not stop(self.decode(new)):
                    logits = yield (*prompt, *new), len(prompt) + len(new) - 1
                    new.append(int(logits.numpy().argmax()))

        self._serve(write, list(answers), min(map(len, encoded)) - 1, batch_size)
        return [answers[tokens] for tokens in encoded]

    def _serve(self, work: Callable[[list[Tokens]], Slot], inputs: list[Tokens], unread: int, slots: int) -> None:
        """Run the slots until all are done. No logits are needed before the position `unread`."""
        inputs, slots = sorted(inputs), min(slots, len(inputs), _MOST_SLOTS)
        running = [work(inputs[len(inputs) * n // slots : len(inputs) * (n + 1) // slots]) for n in range(slots)]
        llama.llama_memory_clear(self.memory, False)
        held: list[Tokens] = [()] * slots
        if prefix := inputs[0][: min(shared_length(inputs), unread)]:
            self._decode({0: (prefix, len(prefix) - 1)}, held)
            for slot in range(1, slots):
                llama.llama_memory_seq_cp(self.memory, 0, slot, -1, -1)
                held[slot] = prefix
        asked = dict(enumerate(map(next, running)))
        while asked:
            for slot, logits in zip(list(asked), self._decode(asked, held), strict=True):
                try:
                    asked[slot] = running[slot].send(logits)
                except StopIteration:
                    del asked[slot]
                    llama.llama_memory_seq_rm(self.memory, slot, -1, -1)

    def _decode(self, asked: dict[int, tuple[Tokens, int]], held: list[Tokens]) -> Sequence[Tensor]:
        """Read in one batch what the slots do not hold yet. The logits last until the next batch."""
        batch, n = self.batch, 0
        for slot, (tokens, first) in asked.items():
            kept = min(shared_length([held[slot], tokens]), first)
            llama.llama_memory_seq_rm(self.memory, slot, kept, -1)
            held[slot] = tokens
            if n + len(tokens) - kept > _CELLS:
                raise MemoryError
            for position in range(kept, len(tokens)):
                batch.token[n], batch.pos[n], batch.logits[n] = tokens[position], position, position >= first
                batch.n_seq_id[n], batch.seq_id[n][0] = 1, slot
                n += 1
        batch.n_tokens = n
        if code := llama.llama_decode(self.context, batch):
            raise MemoryError if code == 1 else RuntimeError(f"llama_decode returned {code}")
        counts = [len(tokens) - first for tokens, first in asked.values()]
        logits = np.ctypeslib.as_array(llama.llama_get_logits(self.context), (sum(counts), self.vocabulary))
        return torch.from_numpy(logits).split(counts)


def _convert(name: str, path: Path) -> None:
    """Write the weights as a GGUF file with no tokenizer, since llama.cpp is given token ids."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config, unfinished = model.config, path.with_suffix(".partial")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weight in model.named_parameters():
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and transformers halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)
