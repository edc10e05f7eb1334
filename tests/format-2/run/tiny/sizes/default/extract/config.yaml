layers:
- 1
- 2
shard_size: 32
restore: false
token_probabilities: true
pooling: last
backbone:
  name: tiny
  revision: null
  trust_remote_code: false
  dtype: float32
  device: cpu
  device_map: null
  pack_size: null
  random_weights: null
  masking: within_word
  stack: encoder
  tokenizer: null
  chat_template_kwargs: null
  family: Tiny
  variant: base
  chat: false
data:
  fold: 1
  seed: 0
  items:
    train: 24
    test: 12
    validation: 8
task_file:
  name: sizes
  source:
    files: sizes.csv
    split_column: split
  label: label
  group: noun
  words:
  - adjective
  pairs:
  - noun
  prompts:
  - context: 'Is the {{ adjective }} {{ noun }} small?

      Answer:'
    choices:
      'no': ' No'
      'yes': ' Yes'
    name: '1'
  - context: A {{ adjective }} {{ noun }} is
    choices:
      'no': ' not small'
      'yes': ' small'
    name: '2'
