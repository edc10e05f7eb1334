name: plane-given
kind: choice
description: >-
  Given whether a red car is a car and a vehicle, is it a red vehicle? All test triples of a PLANE fold
  (Bertolini, Weeds and Weir, COLING 2022, CC BY 2.0), of which five in six are true.
level: phrase
source:
  hub: lorenzoscottb/PLANE-ood
  local: plane
  fields: {train: "Train_{fold}", test: "test_{fold}"}
  folds: 5
label: label
group: Adj
sets: {column: inference_type, members: [IT1, IT2, IT3], ask: IT3}
slices: [Adj_Class]
metric: accuracy
probe: false
# The templates are from "Toward a sheaf-theoretic understanding of compositionality in LLMs". Of the
# second, only "It holds" is legible there; "It does not hold that" is this project's completion.
prompts:
  - context: &given >-
      "{{ IT1_seq }}" is {{ "true" if IT1_label == "1" else "false" }}.
      "{{ IT2_seq }}" is {{ "true" if IT2_label == "1" else "false" }}.
    choices: {0: "\nIt is not the case that {{ seq }}", 1: "\nIt is the case that {{ seq }}"}
  - context: *given
    choices: {0: "\nIt does not hold that {{ seq }}", 1: "\nIt holds that {{ seq }}"}
