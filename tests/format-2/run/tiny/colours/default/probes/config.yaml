activations: run/tiny/colours/default/activations
layers:
- 1
- 2
l2:
- 0.001
- 0.01
- 0.1
- 1.0
- 10.0
baselines: true
control: true
code_length: false
seed: 0
