# Composition level by level, on samples just large enough for a verdict, which takes 400 items of all splits.
name: levels
out: runs/levels
models:
  - HuggingFaceTB/SmolLM2-135M
  - google-bert/bert-base-multilingual-cased
tasks:
  - {name: number-en, limit: &sample {train: 280, validation: 60, test: 120}}
  - {name: tense-en, limit: *sample}
  - {name: case-de, limit: *sample}
  - {name: case-fi, limit: *sample}
  - {name: case-tr, limit: *sample}
  - {name: compound-literality, limit: *sample}
  - {name: compound-relations, limit: *sample}
  - {name: adjective-attributes, limit: {train: 290, validation: 64}}
  - {name: addone, limit: *sample}
  - {name: plane, limit: *sample}
  - compcomb
  - {name: ewt-pos, limit: &sentences {train: 290, validation: 70, test: 130}}
  - {name: ewt-relations, limit: *sentences}
  - {name: events, limit: 460}
  - {name: truth, limit: *sample}
  - antails
  - {name: plane-given, limit: 100}
  - {name: scan, limit: 20}
stages:
  logprob: {init_args: {lens: false}}
  mcq: null
