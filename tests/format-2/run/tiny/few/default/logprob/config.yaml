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
    test: 20
task_file:
  name: few
  source:
    files: few.csv
  label: label
  group: noun
  prompts:
  - context: 'Question: is a {{ adjective }} {{ noun }} small?

      Answer:'
    choices:
      'no': ' No'
      'yes': ' Yes'
    name: '1'
