# The verdicts on the first study's three tasks, on samples: about an hour and a half of one core.
name: verdicts
out: runs/verdicts
models:
  - configs/models/smollm2.yaml
tasks:
  - {name: plane, limit: {train: 1200, validation: 300, test: 498}}
  - compcomb
  - {name: addone, limit: {train: 400, validation: 100, test: 200}}
stages:
  mcq: null  # the dearest way of asking
