name: ewt-pos
description: >-
  Which of ten parts of speech is a word? From the Universal Dependencies English Web Treebank (Stanford University,
  CC BY-SA 4.0), in its splits. CCONJ and SCONJ are merged. Punctuation and the rare tags PART, NUM, SYM, INTJ and X
  are left out, which is a fifth of the words.
level: sentence
source:
  url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb/
  local: ewt
  sha256:
    en_ewt-ud-train.conllu: 3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b
    en_ewt-ud-dev.conllu: 531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6
    en_ewt-ud-test.conllu: e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd
  file_column: file
  split_column: file
  splits: {train: en_ewt-ud-train, validation: en_ewt-ud-dev, test: en_ewt-ud-test}
derived:
  tag: "{{ 'CONJ' if upos in ['CCONJ', 'SCONJ'] else upos }}"
where: {tag: [NOUN, PROPN, PRON, VERB, AUX, ADJ, ADV, DET, ADP, CONJ]}
label: tag
# Words recur in other sentences, so a probe has shown something only when it beats the baselines on `words`.
group: sent_id
words: [form]
probe_text: "{{ sentence }}"
span: {start: start, end: end}
prompts:
  - context: |-
      Name the part of speech of the [word].
      {{ sentence[:start | int] }}[{{ form }}]{{ sentence[end | int:] }}
      Answer:
    choices:
      NOUN: " noun"
      PROPN: " name"
      PRON: " pronoun"
      VERB: " verb"
      AUX: " auxiliary"
      ADJ: " adjective"
      ADV: " adverb"
      DET: " article"
      ADP: " preposition"
      CONJ: " conjunction"
