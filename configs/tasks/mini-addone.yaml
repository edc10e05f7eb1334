name: mini-addone
kind: choice
description: >-
  Does a sentence still follow when an adjective joins one of its nouns? Model-labelled demo data in the
  format of AddOne, too small for a published claim.
level: phrase
source:
  files:
    train: ../../data/mini-addone/train.csv
    validation: ../../data/mini-addone/validation.csv
    test: ../../data/mini-addone/test.csv
label: label
group: adjective
words: [adjective]
prompts:
  - context: "Does the premise entail the hypothesis?\nPremise: {{ premise }}\nHypothesis: {{ hypothesis }}\nAnswer:"
    choices: {0: " No", 1: " Yes"}
  - context: "Given the first sentence, is the second one true or false?\nFirst: {{ premise }}\nSecond: {{ hypothesis }}\nAnswer:"
    choices: {0: " False", 1: " True"}
