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
  options:
  - a
  - b
  - c
  classes:
  - option 1
  - option 2
  - option 3
  name: colours
  source:
    files: colours.csv
    split_column: split
  correct: colour
  prompts:
  - context: The {{ noun }} is
    option: ' {{ option }}'
    name: '1'
