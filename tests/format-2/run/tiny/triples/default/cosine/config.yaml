activations: run/tiny/triples/default/activations
layers:
- 1
- 2
baselines: true
