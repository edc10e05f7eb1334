extends: number-en
description: >-
  Which of seven cases does a Turkish noun have? The question names each case by a model-labelled English gloss. From
  the morphology probes of Acs, Hamerlik, Schwartz, Smith and Kornai (2023, MIT), after Universal Dependencies, in
  their splits.
source:
  url: https://raw.githubusercontent.com/juditacs/morphology-probes/12fc28e0bd161bb97204a691823cef8ad1ffb1e5/data/case_noun/Turkish/
  local: morphology/case_noun/Turkish
  sha256:
    train.tsv: 593938d5ea224323750ebdf486fd8915e87a4f1a0ee5e74798add75aee5d8751
    dev.tsv: 83904a244c43bd0a2a34ed5113ba5f20058af46d1997f801df19c8e4ac52bf6d
    test.tsv: d10c1f5b8dae5a6727d3b69c88321fa01aa8cb4d80e7839ffeb7c6616ee85bef
  columns: [sentence, word, position, tag]
  file_column: file
  split_column: file
prompts:
  - context: "Give the case of the [noun] as an English word.\n{{ marked }}\nAnswer:"
    choices:
      Nom: " subject"
      Acc: " object"
      Gen: " of"
      Dat: " to"
      Loc: " in"
      Abl: " from"
      Ins: " with"
