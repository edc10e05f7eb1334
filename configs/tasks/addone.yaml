name: addone
kind: choice
description: >-
  Does a sentence still follow when an adjective joins one of its nouns? AddOne (Pavlick and
  Callison-Burch, ACL 2016), labelled by their crowd workers. Train and test share adjectives, so looking
  up the adjective's usual label already beats the constant answer.
level: phrase
source: {hub: pietrolesci/add_one_rte, local: addone}
label: label
group: adjective
words: [adjective]
prompts:
  - context: "Does the premise entail the hypothesis?\nPremise: {{ premise }}\nHypothesis: {{ hypothesis }}\nAnswer:"
    choices: {0: " No", 1: " Yes"}
  - context: "Given the first sentence, is the second one true or false?\nFirst: {{ premise }}\nSecond: {{ hypothesis }}\nAnswer:"
    choices: {0: " False", 1: " True"}
