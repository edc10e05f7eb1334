# Only asked, so its one baseline is that of the candidates alone.
source: {files: verbs.csv, split_column: split}
answer: right
probe: false
prompts:
  - context: "The {{ subject }}"
    choices: {right: " {{ good }} there", wrong: " {{ bad }} there"}
