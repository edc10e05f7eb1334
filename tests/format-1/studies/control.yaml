# The random-weights control of one task of main.yaml.
name: format-1
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
tasks: [tasks/sizes.yaml]
random_weights: true
device: cpu
report: false
wandb: {mode: disabled}
stages:
  extract: {init_args: {layers: [0, 1, 2]}}
  probes: {init_args: {code_length: true}}
  logprob: null
  mcq: null
