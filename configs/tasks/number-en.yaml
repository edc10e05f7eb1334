name: number-en
description: >-
  Is an English noun singular or plural? From the morphology probes of Acs, Hamerlik, Schwartz, Smith and Kornai
  (2023, MIT), after Universal Dependencies, in their splits.
level: subword
source:
  url: https://raw.githubusercontent.com/juditacs/morphology-probes/12fc28e0bd161bb97204a691823cef8ad1ffb1e5/data/number_noun/English/
  local: morphology/number_noun/English
  sha256:
    train.tsv: 4d3381b65d5c1b268c21bf56d4bcc73db3562bc055e9633b2ea975b3e13a33d4
    dev.tsv: 8aaca8a334b447aa963cf59c1f5addc6c6ea0dfdaf48edbf71583474ec6bb219
    test.tsv: 15e7aca58d9884319d3a294c9f7149122fe640edf5e952686ddce00583d0f2bb
  columns: [sentence, word, position, tag]
  file_column: file
  split_column: file
derived:
  # A word may occur twice in its sentence, so the question marks it.
  marked: >-
    {% for one in sentence.split() %}{{ "[" ~ one ~ "]" if loop.index0 == position | int else one }} {% endfor %}
label: tag
# A probe could remember a word's tag, so a word stays in one fold.
group: word
words: [word]
probe_text: "{{ sentence }}"
span: {word: position}
prompts:
  - context: "Is the [noun] singular or plural?\n{{ marked }}\nAnswer:"
    choices: {Sing: " singular", Plur: " plural"}
