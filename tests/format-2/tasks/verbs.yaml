# Candidates from the row.
source: {files: verbs.csv, split_column: split}
answer: right
slices: [good]
prompts:
  - context: "The {{ subject }}"
    choices: {right: " {{ good }} here", wrong: " {{ bad }} here"}
