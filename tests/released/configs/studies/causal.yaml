# Does SmolLM2-360M use what its probes read? PLANE, and an easy task as the positive control, sized for a laptop.
name: causal
out: runs/causal
models:
  - HuggingFaceTB/SmolLM2-360M
tasks:
  - sentiment
  - {name: plane, limit: {train: 9999, validation: 2001}}  # as in smollm2.yaml, so the two can share a run folder
stages:
  logprob: {init_args: {calibration_items: 256}}
  mcq: null
  interventions:
    init_args:
      layers: [10, 15, 20, 25, 32]
      strengths: [1]
      controls: 1
      test_items: 480
      train_items: 192
