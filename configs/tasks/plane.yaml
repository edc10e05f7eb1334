name: plane
kind: choice
description: >-
  Is a statement such as "A fake gun is a weapon" true? PLANE (Bertolini, Weeds and Weir, COLING 2022,
  CC BY 2.0). The adjective and whether it is repeated predict most labels, with no composition.
level: phrase
source:
  hub: lorenzoscottb/PLANE-ood
  local: plane
  fields: {train: "Train_{fold}", test: "test_{fold}"}
  folds: 5
label: label
group: Adj
sets: {column: inference_type, members: [IT1, IT2, IT3]}
slices: [Adj_Class, inference_type]
subsets:
  # Here the label turns on the adjective's meaning: a red car is a red vehicle, a small whale no small animal.
  hard: {inference_type: IT3, Adj_Class: [I, N]}
words: [Adj]
pairs: [Nn, Hy, inference_type]
prompts:
  - context: "True or false: {{ seq }}?"
    choices: {0: " False", 1: " True"}
  - context: 'Is the following statement true or false? "{{ seq }}" is'
    choices: {0: " false", 1: " true"}
