name: adjective-attributes
description: >-
  Which attribute of a noun does an adjective describe: does "hot" refer to the temperature of an argument? From
  Shwartz and Dagan (2019, Apache 2.0), in their splits. They share adjectives.
level: phrase
source:
  url: https://raw.githubusercontent.com/vered1986/lexcomp/7f25d5505294bcc1b6b6ff26ff43fe989154966e/diagnostic_classifiers/data/an_attribute_selection/
  local: lexcomp/an_attribute_selection
  sha256:
    train.jsonl: e6a25e95df5831204db4552d0e33dacfa4372e6739421fb6dda57a90fbe19652
    val.jsonl: 8092b1684034dacbdd056b9654382d15e6be9847ab892f7ce1bdead82c692eae
    test.jsonl: 2196a570a1faf90f96f3dfbad34dfc02514e79e87023d166883633142efa55fa
  file_column: file
  split_column: file
derived:
  # The positions do not count a no-break space as a word.
  text: "{{ sentence.split() | join(' ') }}"
  noun: "{{ paraphrase.split()[-1] }}"
label: label
# The published splits share no head noun, and so no phrase.
group: noun
words: [paraphrase]
# The paraphrase comes first, or a causal model's state at the phrase would not know it.
probe_text: "{{ paraphrase }}: {{ text }}"
span: {word: start, last_word: end, within: text}
prompts:
  - context: "Does the meaning fit?\n{{ text }}\nMeaning: {{ paraphrase }}\nAnswer:"
    choices: {"False": " No", "True": " Yes"}
