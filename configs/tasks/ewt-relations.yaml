name: ewt-relations
description: >-
  Which of eight dependency relations does a word have to its head? From the Universal Dependencies English Web
  Treebank (Stanford University, CC BY-SA 4.0), in its splits. Subtypes are merged, as are aux with cop, and the
  modifiers amod, advmod, nmod, nummod and obl. Roots, punctuation, links between clauses and rare relations are left
  out, which is a third of the words.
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
  relation: >-
    {% set type = deprel.split(":")[0] %}
    {{ "mod" if type in ["amod", "advmod", "nmod", "nummod", "obl"] else "aux" if type == "cop" else type }}
  head_form: "{{ sentence[head_start | int:head_end | int] }}"
where: {relation: [nsubj, obj, mod, det, case, aux, compound, conj]}
label: relation
# Words recur in other sentences, so a probe has shown something only when it beats the baselines on `words`.
group: sent_id
words: [form, head_form]
probe_text: "{{ sentence }}"
# The head may come later, and a causal model's state at the word would not know it. So both are read.
span: [{start: start, end: end}, {start: head_start, end: head_end}]
prompts:
  - context: |-
      Name the relation of the [word] to its head.
      {{ sentence[:start | int] }}[{{ form }}]{{ sentence[end | int:] }}
      Head: {{ head_form }}
      Answer:
    choices:
      nsubj: " subject"
      obj: " object"
      mod: " modifier"
      det: " article"
      case: " preposition"
      aux: " auxiliary"
      compound: " compound"
      conj: " conjunct"
