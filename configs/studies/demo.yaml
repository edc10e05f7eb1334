# Two small models on the project's own data: nothing to fetch but the weights.
name: demo
out: runs/demo
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-135M-Instruct
tasks:
  - mini-addone
  - mini-plane
  # The only one with the 400 items that a verdict takes.
  - {name: sentiment, skip: [mcq]}
  # Sampled, and asked by log-probability only, to keep the demo within minutes on two cores.
  - {name: compcomb, limit: 40, skip: [mcq]}
  - {name: scan, limit: 30, skip: [mcq]}
