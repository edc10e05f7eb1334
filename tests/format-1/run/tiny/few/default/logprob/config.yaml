method: logprob
calibration_items: 512
length_normalised: true
pmi: true
pmi_context: ''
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
