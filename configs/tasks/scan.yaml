name: scan
kind: choice
description: >-
  After four worked examples, is a command's true action sequence likelier than one with a single action
  changed? 100 seeded commands from the SCAN grammar (Lake and Baroni, ICML 2018). The change often breaks a
  repetition, so choosing the sequence with fewer distinct actions scores about 0.8 without reading the command.
level: sentence
source: {generator: scan}
answer: right
test_size: 100
shots: 4
probe: false
# The templates are from "Toward a sheaf-theoretic understanding of compositionality in LLMs".
prompts:
  - context: 'The command "{{ command }}" is written as'
    choices: &actions {right: ' "{{ actions }}".', wrong: ' "{{ wrong }}".'}
  - context: 'The command "{{ command }}" can be translated to'
    example: 'The command "{{ command }}" translates to'
    choices: *actions
