# The untrained control of one task of main.yaml.
name: format-2
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
tasks: [tasks/sizes.yaml]
random_weights: true
device: cpu
report: false
wandb: {mode: disabled}
stages:
  extract: {init_args: {layers: [1, 2], shard_size: 32}}
  logprob: null
  mcq: null
