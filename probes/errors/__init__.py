"""A probe of the model's own errors, beside its confidence, the text and other models. It loads no language model."""
