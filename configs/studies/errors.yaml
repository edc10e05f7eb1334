# Do a model's states show that its answer to a question on BEAR's facts is wrong? Each model is a baseline for the other.
name: errors
out: runs/errors
models:
  - HuggingFaceTB/SmolLM2-360M
  - HuggingFaceTB/SmolLM2-135M
tasks:
  - {name: bear-open, limit: {train: 1400, validation: 400, test: 700}}
