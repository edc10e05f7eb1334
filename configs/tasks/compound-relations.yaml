name: compound-relations
description: >-
  Does a paraphrase such as "oil made from olives" fit a noun compound? From Shwartz and Dagan (2019, Apache 2.0), in
  their splits. Left out are the 98 of 1,566 rows whose words are neither the compound nor its plural, as with "car
  participated" for "car part".
level: phrase
source:
  url: https://raw.githubusercontent.com/vered1986/lexcomp/7f25d5505294bcc1b6b6ff26ff43fe989154966e/diagnostic_classifiers/data/nc_relations/
  local: lexcomp/nc_relations
  sha256:
    train.jsonl: d8d03536d58ff33eafeeb9690030e4f9afaa7646c59d523f59e2fc4f38337718
    val.jsonl: 1a39db999ac64c69a7a8aa6977a0b14189744aa746dfe653dfd55f2ee6b2f7d5
    test.jsonl: b8577b8494df1afe69029b30ab16ddadb1a38409a95beb283f0a24b39c08be1c
  file_column: file
  split_column: file
derived:
  # The positions do not count a no-break space as a word.
  text: "{{ sentence.split() | join(' ') }}"
  noun: "{{ span.split()[-1] }}"
  is_the_compound: >-
    {{ text.lower().split()[start | int:end | int + 1] | join(" ") in [span, span ~ "s", span ~ "es"] }}
where: {is_the_compound: "True"}
label: label
# The published splits share no head noun, and so no phrase.
group: noun
words: [paraphrase]
# The paraphrase comes first, or a causal model's state at the phrase would not know it.
probe_text: "{{ paraphrase }}: {{ text }}"
span: {word: start, last_word: end, within: text}
prompts:
  - context: "Does the meaning fit?\n{{ text }}\n{{ span }}: {{ paraphrase }}\nAnswer:"
    choices: {"False": " No", "True": " Yes"}
