extends: number-en
description: >-
  Is an English verb in the past or the present tense? From the morphology probes of Acs, Hamerlik, Schwartz, Smith
  and Kornai (2023, MIT), after Universal Dependencies, in their splits.
source:
  url: https://raw.githubusercontent.com/juditacs/morphology-probes/12fc28e0bd161bb97204a691823cef8ad1ffb1e5/data/tense_verb/English/
  local: morphology/tense_verb/English
  sha256:
    train.tsv: 69e636fe4a063b0a15fb5812ef040d8bc22d88ca2042f5da4f8f110b15717bf0
    dev.tsv: 8404da6a5281423c7754241763809d9ecae189a8a1884f6439c68dd1e625f903
    test.tsv: 3fbf80e8c225e7c01eae65c2c2c5fda985771f1f455684576688a639bedfcbe0
  columns: [sentence, word, position, tag]
  file_column: file
  split_column: file
prompts:
  - context: "Is the [verb] past or present?\n{{ marked }}\nAnswer:"
    choices: {Past: " past", Pres: " present"}
