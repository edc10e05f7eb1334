name: format-2
out: run
models:
  - {name: tiny, family: Tiny, variant: base}
tasks:
  - tasks/sizes.yaml
  - {name: tasks/few.yaml, skip: [mlp, mcq, answers, errors, interventions]}
  - {name: tasks/verbs.yaml, skip: [mlp, mcq, answers, errors, interventions]}
  - {name: tasks/colours.yaml, skip: [mlp, mcq, answers, errors, interventions]}
  - {name: tasks/unprobed.yaml, skip: [mlp, mcq, answers, errors, interventions]}
  - {name: tasks/triples.yaml, skip: [mlp, mcq, answers, errors, interventions]}
  - {name: tasks/lengths.yaml, skip: [mlp, mcq, answers, errors, interventions]}
errors: true
transfer: true
random_weights: false
device: cpu
report: false
wandb: {mode: disabled}
stages:
  extract: {init_args: {layers: [1, 2], shard_size: 32}}
  mcq: {init_args: {max_new_tokens: 2}}
  interventions: {init_args: {layers: [1], strengths: [1], controls: 1}}
  mlp:
    class_path: probes.stage.Probe
    init_args:
      network: {class_path: probes.mlp.MLP, init_args: {hidden: 4}}
      training: {max_epochs: 3}
