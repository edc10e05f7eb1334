# One small table, which is cross-validated.
source: {files: few.csv}
label: label
group: noun
prompts:
  - context: "Question: is a {{ adjective }} {{ noun }} small?\nAnswer:"
    choices: {no: " No", yes: " Yes"}
