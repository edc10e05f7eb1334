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
    train: 12
    test: 6
    validation: 4
task_file:
  answer: right
  name: verbs
  source:
    files: verbs.csv
    split_column: split
  slices:
  - good
  prompts:
  - context: The {{ subject }}
    choices:
      right: ' {{ good }} here'
      wrong: ' {{ bad }} here'
    name: '1'
