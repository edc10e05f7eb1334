# Task files that between them use every key in the docs of the first release.
table:
  name: table
  kind: choice
  description: Every key of a table of one's own.
  source: {files: rows.xlsx, split_column: split, sheet: Items}
  label: label
  group: noun
  slices: [type]
  subsets: {hard: {type: [IT3], class: [I, N]}}
  metric: balanced_accuracy
  shots: 2
  test_size: 10
  probe: true
  probe_text: "{{ text }}"
  words: [noun]
  pairs: [frame]
  sets: {column: type, members: [IT1, IT2, IT3], ask: IT3}
  prompts:
    - name: plain
      context: "{{ text }} is"
      example: "{{ text }} was"
      mid_sentence: true
      choices: {"no": " false", "yes": " true"}
candidates:
  source: {files: pairs.csv, encoding: cp1251}
  answer: right
  cross_validate: true
  prompts:
    - {context: "{{ start }}", choices: {right: " {{ good }}", wrong: " {{ bad }}"}}
similarity:
  kind: similarity
  source: {files: words.csv}
  anchor: noun
  near: synonym
  far: unrelated
  carrier: "A word:"
hub:
  source: {hub: owner/name, config: small, splits: {train: train, test: validation}, local: copy}
  label: label
  test_size: 70
  balanced: true
  prompts: &prompts
    - {context: "{{ text }}?", choices: {"0": " No", "1": " Yes"}}
folds:
  source: {hub: owner/name, fields: {train: "Train_{fold}", test: "test_{fold}"}, folds: 5}
  label: label
  prompts: *prompts
generator:
  source: {generator: scan}
  answer: right
  probe: false
  prompts:
    - {context: "{{ command }}", choices: {right: " {{ actions }}", wrong: " {{ wrong }}"}}
