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
    train: 12
    test: 6
    validation: 4
task_file:
  name: lengths
  kind: number
  source:
    files: lengths.csv
    split_column: split
  label: letters
  probe_text: Spell {{ word }}
