# A causal and a masked model on samples of the published tasks.
name: library
out: runs/library
models:
  - HuggingFaceTB/SmolLM2-135M
  - FacebookAI/roberta-base
tasks:
  - {name: truth-affirmative, limit: {train: 400, validation: 100, test: 300}}
  - {name: truth-negation, limit: {train: 400, validation: 100, test: 300}}
  - events
  - clams-en
  - {name: blimp, limit: {train: 400, validation: 100, test: 300}}
  - {name: places, limit: {train: 2000, validation: 400, test: 800}}
stages:
  mcq: {init_args: {both_orders: false}}  # one order, for half the cost
