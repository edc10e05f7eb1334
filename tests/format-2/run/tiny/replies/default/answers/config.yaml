choices: false
layers:
- 2
shard_size: 256
p_true: true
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
    test: 20
    validation: 8
task_file:
  max_new_tokens: 1
  name: replies
  kind: open
  source:
    files: replies.csv
    split_column: split
  correct: reply
  prompts:
  - context: Reply to {{ phrase }}
    name: '1'
