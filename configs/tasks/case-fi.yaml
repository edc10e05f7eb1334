extends: number-en
description: >-
  Which of twelve cases does a Finnish noun have? The question names each case by a model-labelled English gloss. From
  the morphology probes of Acs, Hamerlik, Schwartz, Smith and Kornai (2023, MIT), after Universal Dependencies, in
  their splits.
source:
  url: https://raw.githubusercontent.com/juditacs/morphology-probes/12fc28e0bd161bb97204a691823cef8ad1ffb1e5/data/case_noun/Finnish/
  local: morphology/case_noun/Finnish
  sha256:
    train.tsv: 89f9cd810e1eff507df96f6f789a9bddfa0dc3dab0061ed622b3f2713a01b64e
    dev.tsv: 40a9d9a3883d587a06b29e7d1f4d03c060103490b6254d5f3c4869983d8d0afc
    test.tsv: 9c388747fc8ff942bc4f73bd99f262517863f794e1b30480ad59fbb505fe35d6
  columns: [sentence, word, position, tag]
  file_column: file
  split_column: file
prompts:
  - context: "Give the case of the [noun] as an English word.\n{{ marked }}\nAnswer:"
    choices:
      Nom: " subject"
      Gen: " of"
      Par: " some"
      Ine: " in"
      Ela: " from"
      Ill: " into"
      Ade: " on"
      Abl: " off"
      All: " to"
      Ess: " as"
      Tra: " becoming"
      Ins: " with"
