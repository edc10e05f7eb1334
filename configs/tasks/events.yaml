name: events
description: >-
  Is "The cat chased the ball" or "The ball chased the cat" the plausible event? Both sentences have the same words.
  EventsAdapt (Kauf, Ivanova et al., after Fedorenko et al., 2020), active and passive.
level: sentence
source:
  url: https://raw.githubusercontent.com/carina-kauf/lm-event-knowledge/ac6fca04224b47498895cc7ee4dc4d8d771666af/analyses/clean_data/clean_EventsAdapt_SentenceSet.csv
  local: events
  sha256: d8f068d7b34bb359d27a6abdde2a3f7800811f6bfb1e8c1b832b934d680a68b9
sets: {column: side, members: [plausible, implausible], ask: plausible}
# In the AAR rows both orders are plausible.
where: {TrialType: [AI, AAN]}
derived:
  # An event is an item in both voices, with its paraphrase if it has one.
  event: "{{ 'item ' ~ ItemNum if SynonymPair == 'NA' else 'synonyms ' ~ SynonymPair }}"
answer: right
group: event
slices: [Voice, TrialType]
prompts:
  - context: ""
    choices: {right: "{{ plausible_Sentence }}", wrong: "{{ implausible_Sentence }}"}
