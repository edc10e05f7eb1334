name: blimp
description: >-
  Which of two sentences is grammatical? Three whole phenomena of BLiMP (Warstadt et al., TACL 2020, CC BY 4.0), which
  are 12 of its 67 paradigms. Whole sentences are compared.
level: sentence
source:
  url: https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1/data/
  local: blimp
  sha256:
    anaphor_gender_agreement.jsonl: fd7d6e47196fa1310a251d3aa88ae9a62bb64d3cec35fc02617229d5799767e1
    anaphor_number_agreement.jsonl: 05c16b8bfe4feb5b3552dc2c53d1742ce0c91d9a1c896684335bdddd4373cc9b
    distractor_agreement_relational_noun.jsonl: 37c1553f4c6594b162256edce0f6b40bad1898b311c8aaa69605b526b6494a34
    distractor_agreement_relative_clause.jsonl: 854728b6db8f23f12583f7332b654835351eaedb50783e6f2a3bf6c101b8c422
    irregular_plural_subject_verb_agreement_1.jsonl: 0066174143671bffa54232d89254d14221afab666273edfefdfb625fbb75e226
    irregular_plural_subject_verb_agreement_2.jsonl: 9b22db814e7b7251f4abafe8beb9616f2f46eaa58f7cdb701cbc737cc8f1a124
    regular_plural_subject_verb_agreement_1.jsonl: 1a18d94062c8e792c0a200a3b00dff0e051a92bb084c05e9b5e5c73bee32a620
    regular_plural_subject_verb_agreement_2.jsonl: e5b4668811e63b00ac4c9569cb9553281a39c21df43256905ad78e59ae24942c
    existential_there_quantifiers_1.jsonl: 4bd0f6dee3c1824b51b0dafb9fce2b00933e8053fcd4a7b99b6202e1b8b49f9e
    existential_there_quantifiers_2.jsonl: b1a80f4ebebae90a90927259f95b680059020e6bb4e38e64a41eb8e53bc3f617
    superlative_quantifiers_1.jsonl: bebc5c5ff28cf226cc35293c60cde1fcf7565a7b58cb219d01ac8908b952a497
    superlative_quantifiers_2.jsonl: 4bef08f3e6bd3fbb46021dda34000f3c00222c5576babe4882a8541f6820a106
answer: right
# A few sentences occur in two paradigms.
group: [sentence_good, sentence_bad]
slices: [linguistics_term, UID]
prompts:
  - context: ""
    choices: {right: "{{ sentence_good }}", wrong: "{{ sentence_bad }}"}
