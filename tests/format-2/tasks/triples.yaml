# The cosine test.
kind: similarity
source: {files: triples.csv}
anchor: noun
near: transparent
far: exocentric
prompts:
  - context: "Which is closer to {{ anchor }}: {{ first }} or {{ second }}?\nAnswer:"
    choices: {first: " {{ first }}", second: " {{ second }}"}
