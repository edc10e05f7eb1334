# The task `events`, asked with no context and after eight examples. The examples are model-written.
extends: events
prompts:
  - context: ""
    choices: {right: "{{ plausible_Sentence }}", wrong: "{{ implausible_Sentence }}"}
  - context: |
      Things that often happen:
      The beekeeper harvested the honey.
      The bicycle was oiled by the messenger.
      The referee warned the goalkeeper.
      The hiker was guided by the ranger.
      The cobbler resoled the boot.
      The pilgrim was rowed across by the ferryman.
      The midwife swaddled the newborn.
      The lantern was lit by the watchman.
    choices: {right: "{{ plausible_Sentence }}", wrong: "{{ implausible_Sentence }}"}
