activations: run/tiny/sizes/default/activations
layers:
- 1
- 2
network:
  class_path: probes.mlp.MLP
  code: 7ce5922b1f9701c0af5e283f90680374
  init_args:
    hidden: 4
training:
  learning_rate: 0.001
  weight_decay: 0.01
  batch_size: 64
  max_epochs: 3
  patience: 5
baselines: true
control: true
code_length: false
seed: 0
