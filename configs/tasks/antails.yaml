name: antails
kind: choice
description: >-
  Entailment on a seeded, balanced sample of 70 AddOne test items (Pavlick and Callison-Burch, ACL 2016).
  It stands in for the published Antails set, which was never released.
level: phrase
source: {hub: pietrolesci/add_one_rte, local: addone}
label: label
group: adjective
test_size: 70
balanced: true
metric: accuracy
probe: false
# The templates are from "Toward a sheaf-theoretic understanding of compositionality in LLMs".
# AddOne's sentences bring their own full stop.
prompts:
  - context: |-
      Here is the premise and the hypothesis:
      Premise: {{ premise }}
      Hypothesis: {{ hypothesis }}
      Question: Determine the entailment relation between the premise and the hypothesis.
      Answer:
    choices:
      0: " The premise does not entail the hypothesis"
      1: " The premise does entail the hypothesis"
  - context: '"{{ premise }}" does'
    choices: {0: ' not entail "{{ hypothesis }}"', 1: ' entail "{{ hypothesis }}"'}
