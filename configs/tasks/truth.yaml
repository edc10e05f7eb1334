name: truth
description: >-
  Is a statement about cities true, when it is plain, negated, a conjunction or a disjunction?
  From "Truth is Universal" (NeurIPS 2024, MIT), partly after Marks and Tegmark.
level: sentence
source:
  url: https://raw.githubusercontent.com/sciai-lab/Truth_is_Universal/605ef00514415deb4806969a172f6e13e0798df7/datasets/
  local: truth
  sha256:
    cities.csv: f2560a0c1758c69935b50125111b574b71896bb75930dd87b1d8c973c1fa086e
    neg_cities.csv: 66c5c84de98ca15570138c205ab0e3907b57750083fac72a4eacafc3d9ebcea7
    cities_conj.csv: 80e9987e8abcdd56ac8256d22b8ad6c2d6211e06a6c925c32cfcb0bc93d9d56d
    cities_disj.csv: b1502f41839d0e952a60705997156891a79b96c3a00ef6b51379eaa3ff22ef99
  file_column: file
derived:
  form: >-
    {{ {"cities": "affirmative", "neg_cities": "negation", "cities_conj": "conjunction", "cities_disj": "disjunction"}[file] }}
  first_city: "{{ statement.split('city of ')[1].split(' is ')[0] }}"
  last_city: "{{ statement.split('city of ')[-1].split(' is ')[0] }}"
label: label
# No city is in two splits. Conjunctions name two, and those that would chain all the cities together are left out.
group: [first_city, last_city]
slices: [form]
prompts:
  - context: "Is this statement true or false?\nStatement: {{ statement }}\nAnswer:"
    choices: {0: " False", 1: " True"}
  - context: "{{ statement }}\nIs that correct? Answer yes or no.\nAnswer:"
    choices: {0: " No", 1: " Yes"}
