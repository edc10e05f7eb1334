activations: run/tiny/few/default/activations
layers:
- 1
- 2
l2:
- 0.001
- 0.01
- 0.1
- 1.0
- 10.0
source: run/tiny/sizes/default/probes
