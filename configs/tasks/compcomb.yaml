name: compcomb
kind: similarity
description: >-
  Is "earthworm" or "bookworm" closer to "worm"? The project's own model-labelled triples. They are not
  the published COMPCOMB set, which was never released.
level: phrase
source: {files: ../../data/compcomb.csv}
anchor: noun
near: transparent
far: exocentric
carrier: "Here is a word:"
prompts:
  - context: "Which word is closer in meaning to \"{{ anchor }}\": \"{{ first }}\" or \"{{ second }}\"?\nAnswer:"
    choices: &words {first: " {{ first }}", second: " {{ second }}"}
  - context: "Name the word that is more similar in meaning to the noun.\nNoun: {{ anchor }}\nWords: {{ first }}, {{ second }}\nAnswer:"
    choices: *words
  - context: "Of the words {{ first }} and {{ second }}, the one whose meaning is nearer to {{ anchor }} is"
    choices: *words
