# Both studies at a size that a laptop can run: about two hours of one core.
name: smollm2
out: runs/smollm2
models:
  - configs/models/smollm2.yaml
tasks:
  - addone
  - {name: plane, limit: {train: 9999, validation: 2001}}  # 12,000 of the published training rows
  - compcomb
  - scan
  - antails
  - {name: plane-given, skip: [mcq]}  # the dearest of the second study's appendix
reading: contains
stages:
  logprob: {init_args: {calibration_items: 256}}
  mcq: {init_args: {both_orders: false}}  # one order, for half the cost
