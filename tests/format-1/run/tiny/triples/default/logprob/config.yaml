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
    test: 4
task_file:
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
  anchor: noun
  near: transparent
  far: exocentric
