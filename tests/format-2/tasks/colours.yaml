# Each row brings two or three options.
source: {files: colours.csv, split_column: split}
options: [a, b, c]
correct: colour
prompts:
  - context: "The {{ noun }} is"
    option: " {{ option }}"
