method: mcq
max_new_tokens: 2
both_orders: true
backbone:
  name: tiny
  family: Tiny
  variant: base
  revision: null
  trust_remote_code: false
  dtype: float32
  device: cpu
  device_map: null
  pack_size: null
  random_weights: null
  chat: false
data:
  fold: 1
  seed: 0
  items:
    train: 12
    test: 6
    validation: 4
task_file:
  name: verbs
  source:
    files: verbs.csv
    split_column: split
  answer: right
  slices:
  - good
  prompts:
  - context: The {{ subject }}
    choices:
      right: ' {{ good }} here'
      wrong: ' {{ bad }} here'
    name: '1'
