name: clams
description: >-
  Which sentence has a verb that agrees with its subject? The simple agreement pairs of CLAMS (Mueller et al., ACL 2020,
  Apache 2.0) in English, German, French, Hebrew and Russian. They have few subjects, so intervals are wide.
level: sentence
source:
  url: https://raw.githubusercontent.com/aaronmueller/clams/36b5c9a56ecc51d3eedb6c1a85b805085d631c71/
  local: clams
  sha256:
    en_evalset/simple_agrmt.txt: 4a791512f6bda00573a722bf610aa5d6a8177a85f92694a6b802862e2e3e28b5
    de_evalset/simple_agrmt.txt: c9fccddba1d0a1c13cd3d1ed61a0d1614f32f5e5dd9b58bf5c675d23c86d737d
    fr_evalset/simple_agrmt.txt: 257bc529bd7c5f441e8ed7be4f4703698a898a50ba38bb40acee3849a0b9455e
    he_evalset/simple_agrmt.txt: e2cb2e66105e0b3c785c3fb18d5c35a71654553293815e66379a78747ac5fc65
    ru_evalset/simple_agrmt.txt: 2bb89d2de40dcc998b9a5259a2932b224942f1026c880f23cc74f357ba82ba0e
  columns: [grammatical, sentence]
  file_column: file
# In these files each true sentence is followed by one false one.
sets: {column: side, members: [good, bad], ask: good}
derived:
  language: "{{ file[:2] }}"
  # A noun's singular, plural and translations are one subject. This model-labelled table gives how each begins.
  subject: |
    {% set noun = sentence.split()[0 if language == "ru" else 1] %}
    {% for subject, stems in {
      "author": "author Schriftsteller auteur автор",
      "pilot": "pilot Pilot טייס пилот",
      "surgeon": "surgeon Chirurg chirurgien רופא врач",
      "farmer": "farmer Bauer agriculteur חקלאי фермер",
      "manager": "manager Direktor directeur cadre chef מנהל режиссёр лидер",
      "customer": "customer Kunde client клиент",
      "officer": "officer Polizist officier קצי офицер",
      "teacher": "teacher Lehrer professeur профессор",
      "senator": "senator Senator sénateur сенатор",
      "consultant": "consultant Berater יועץ יועצ",
      "agent": "агент",
      "architect": "architecte архитектор",
      "artist": "художник",
      "assistant": "adjoint помощник",
      "cook": "טבח",
      "dancer": "danseur танцор",
      "driver": "chauffeur נהג",
      "minister": "ministre министр",
      "parent": "parent отец отц",
      "pupil": "ученик",
      "skater": "patineur",
      "soldier": "garde חייל солдат",
      "waiter": "מלצר",
      "worker": "рабочи",
    }.items() %}{% for stem in stems.split() if noun.startswith(stem) %}{{ subject }}{% endfor %}{% endfor %}
answer: right
group: subject
slices: [language]
prompts:
  - context: ""
    choices: {right: "{{ good_sentence }}", wrong: "{{ bad_sentence }}"}
