name: compound-literality
description: >-
  Is a word meant literally in its compound, as "lane" is not in "memory lane"? About four in five are. From Shwartz
  and Dagan (2019, Apache 2.0), in their splits.
level: phrase
source:
  url: https://raw.githubusercontent.com/vered1986/lexcomp/7f25d5505294bcc1b6b6ff26ff43fe989154966e/diagnostic_classifiers/data/nc_literality/
  local: lexcomp/nc_literality
  sha256:
    train.jsonl: 7e1fb13b44c19f3d7580ac7312136f906a5dcb47ae016ea14a3de364d978adc5
    val.jsonl: 4146f15275c1d64613252dc97e8281d435ef9413e07e670d163b24429348fbeb
    test.jsonl: 16750193114579ae1ab9c6830620cb34a4aec9a914eb2145d16390e991fc066e
  file_column: file
  split_column: file
derived:
  # The positions do not count a no-break space as a word.
  text: "{{ sentence.split() | join(' ') }}"
  compound: "{{ nc.replace('_', ' ') }}"
  noun: "{{ nc.split('_')[-1] }}"
label: label
# The published splits share no head noun, and so no phrase.
group: noun
words: [target_word, compound]
# The compound comes first, or a causal model's state at its first word would not know the second.
probe_text: "{{ compound }}: {{ text }}"
span: {word: target_index, within: text}
prompts:
  - context: "Is the word meant literally?\n{{ text }}\nWord: {{ target_word }}, in {{ compound }}\nAnswer:"
    choices: {NON-LITERAL: " No", LITERAL: " Yes"}
