name: scan-swapped
kind: choice
description: >-
  After four worked examples, is a command's true action sequence likelier than another command's of the same length?
  50 seeded pairs of commands from the SCAN grammar (Lake and Baroni, ICML 2018). Each sequence is right for one command
  of its pair and wrong for the other, so any rule that ignores the command scores 0.5.
level: sentence
source: {generator: scan-swapped}
answer: right
# A pair stays whole in every split and sample, which keeps each sequence as often right as wrong.
sets: {column: side, members: [first, second]}
test_size: 100
shots: 4
probe: false
prompts:
  - context: 'The command "{{ command }}" is written as'
    choices: &actions {right: ' "{{ actions }}".', wrong: ' "{{ wrong }}".'}
  - context: 'The command "{{ command }}" can be translated to'
    example: 'The command "{{ command }}" translates to'
    choices: *actions
