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
    test: 4
task_file:
  anchor: noun
  near: transparent
  far: exocentric
  name: triples
  kind: similarity
  source:
    files: triples.csv
  prompts:
  - context: 'Which is closer to {{ anchor }}: {{ first }} or {{ second }}?

      Answer:'
    choices:
      first: ' {{ first }}'
      second: ' {{ second }}'
    name: '1'
