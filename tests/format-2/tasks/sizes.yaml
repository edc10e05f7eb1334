# A label column, with its own splits.
source: {files: sizes.csv, split_column: split}
label: label
group: noun
words: [adjective]
pairs: [noun]
prompts:
  - context: "Is the {{ adjective }} {{ noun }} small?\nAnswer:"
    choices: {no: " No", yes: " Yes"}
  - context: "A {{ adjective }} {{ noun }} is"
    choices: {no: " not small", yes: " small"}
