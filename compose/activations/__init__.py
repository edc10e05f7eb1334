"""The HDF5 store of hidden states."""

from compose.activations.cache import Activations
from compose.activations.embeddings import Embeddings
from compose.activations.manifest import Manifest
from compose.activations.pruning import Pruned, prune, unprune
from compose.activations.shards import write_shard
from compose.activations.token_log_probabilities import TokenLogProbabilities

__all__ = [
    "Activations",
    "Embeddings",
    "Manifest",
    "Pruned",
    "TokenLogProbabilities",
    "prune",
    "unprune",
    "write_shard",
]
