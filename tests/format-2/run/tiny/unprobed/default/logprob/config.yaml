method: logprob
calibration_items: 512
length_normalised: false
pmi: false
pmi_context: ''
lens: true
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
    test: 6
task_file:
  answer: right
  name: unprobed
  source:
    files: verbs.csv
    split_column: split
  prompts:
  - context: The {{ subject }}
    choices:
      right: ' {{ good }} there'
      wrong: ' {{ bad }} there'
    name: '1'
  probe: false
