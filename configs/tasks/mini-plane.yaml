name: mini-plane
kind: choice
description: >-
  Is a statement such as "A fake gun is a weapon" true? Model-labelled demo data in the format of PLANE,
  too small for a published claim.
level: phrase
source:
  files:
    train: ../../data/mini-plane/train.csv
    validation: ../../data/mini-plane/validation.csv
    test: ../../data/mini-plane/test.csv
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
