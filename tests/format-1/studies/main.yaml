name: format-1
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
tasks:
  - tasks/sizes.yaml
  - {name: tasks/few.yaml, skip: [mlp, mcq]}
  - {name: tasks/verbs.yaml, skip: [mlp, transfer]}
  - {name: tasks/triples.yaml, skip: [mlp, transfer, mcq]}
device: cpu
report: false
wandb: {mode: disabled}
stages:
  extract: {init_args: {layers: [0, 1, 2], shard_size: 32}}
  probes: {init_args: {code_length: true}}
  logprob: {init_args: {pmi: true, length_normalised: true}}
  mcq: {init_args: {max_new_tokens: 2}}
  interventions: {init_args: {layers: [1], strengths: [1], controls: 1}}
  mlp:
    class_path: probes.stage.Probe
    init_args:
      network: {class_path: probes.mlp.MLP, init_args: {hidden: 4}}
      training: {max_epochs: 3}
  transfer: {class_path: probes.stage.Probe, init_args: {source: sizes}}
