name: sentiment
kind: choice
level: sentence
description: >-
  Is a short review such as "The soup tasted delicious." positive or negative? Model-labelled, and easy on purpose:
  a positive control for the interventions, not a benchmark.
source:
  files:
    train: ../../data/sentiment/train.csv
    validation: ../../data/sentiment/validation.csv
    test: ../../data/sentiment/test.csv
label: label
group: antonyms
words: [word]
pairs: [frame]
prompts:
  - context: |-
      Label each review as positive or negative.

      The trip went as we hoped. = positive
      It broke in a day. = negative
      I want my money back. = negative
      Five stars from me. = positive
      {{ text }} =
    choices: {negative: " negative", positive: " positive"}
