# Another condition. The release kept these answers in the pooling's folder.
name: format-1
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
tasks: [tasks/sizes.yaml]
chat: true
pooling: mean
device: cpu
report: false
wandb: {mode: disabled}
stages:
  mcq: {init_args: {max_new_tokens: 2}}
