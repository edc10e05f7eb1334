extends: number-en
description: >-
  Which of four cases does a German noun have? It often shows only on the article. From the morphology probes of Acs,
  Hamerlik, Schwartz, Smith and Kornai (2023, MIT), after Universal Dependencies, in their splits.
source:
  url: https://raw.githubusercontent.com/juditacs/morphology-probes/12fc28e0bd161bb97204a691823cef8ad1ffb1e5/data/case_noun/German/
  local: morphology/case_noun/German
  sha256:
    train.tsv: 4a0a2c7eb13783f26184f9b0f3118fe2964a1aeb5222b695324d7849e7fadcc0
    dev.tsv: ec34a7379bb38fdd97e10545dcf4c1c9fee9344e12f832ce16d6df7c870e8abb
    test.tsv: 13b23f069fc24f5061c52de1c772a3b5aff0b5797c65117ed21d9fb9c76bb06e
  columns: [sentence, word, position, tag]
  file_column: file
  split_column: file
prompts:
  - context: "Name the case of the [noun].\n{{ marked }}\nAnswer:"
    choices: {Nom: " nominative", Acc: " accusative", Dat: " dative", Gen: " genitive"}
