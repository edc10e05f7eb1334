activations: run/tiny/triples/default/activations
layers:
- 0
- 1
- 2
baselines: true
