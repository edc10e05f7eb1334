# Free answers and their error probes. The twin is the same model under twin-config.json, so that it counts as another.
name: format-2
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
  - {name: twin, family: Tiny, variant: large}
tasks: [tasks/replies.yaml]
random_weights: true
device: cpu
report: false
wandb: {mode: disabled}
stages:
  answers: {init_args: {layers: [2]}}
