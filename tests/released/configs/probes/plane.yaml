# Linear probes on every cache of this task in the run. Give --out.
model:
  l2: [0.001, 0.01, 0.1, 1.0, 10.0]
data:
  task: plane
