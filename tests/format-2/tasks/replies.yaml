# Free answers. Every other row accepts just the word that the model writes, so any marking gives the same marks.
kind: open
source: {files: replies.csv, split_column: split}
correct: reply
max_new_tokens: 1
prompts:
  - context: "Reply to {{ phrase }}"
