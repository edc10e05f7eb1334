extends: bear
description: >-
  BEAR's 7,731 facts (Wiland, Ploner and Akbik, 2024; no licence is stated), asked as questions that the model answers
  in its own words. The questions and the answers' short forms are model-labelled. Only BEAR's own answer is accepted,
  so another true one is marked wrong.
kind: open
derived:
  # BEAR's templates are statements, and a model may finish "X was born in" with a year. These name the kind of answer.
  question: >-
    {{ {
    "P6": "Who has been the head of government of [X]?",
    "P19": "In which country was [X] born?",
    "P20": "In which country did [X] die?",
    "P26": "Who was the spouse of [X]?",
    "P27": "Of which country is [X] a citizen?",
    "P30": "On which continent is [X]?",
    "P36": "What is the capital of [X]?",
    "P37": "What is the official language of [X]?",
    "P50": "Who is the author of [X]?",
    "P53": "Which dynasty had the member [X]?",
    "P57": "Who directed [X]?",
    "P58": "Who wrote the screenplay of [X]?",
    "P69": "Which university educated [X]?",
    "P87": "Who wrote the libretto of [X]?",
    "P98": "Who was the editor of [X]?",
    "P103": "What is the native language of [X]?",
    "P105": "What is the taxonomic rank of [X]?",
    "P108": "Which organisation employed [X]?",
    "P115": "What is the home stadium of [X]?",
    "P127": "Who owns [X]?",
    "P131": "In which country is [X]?",
    "P137": "Which organisation operates [X]?",
    "P162": "Who was the music producer of [X]?",
    "P170": "Who created [X]?",
    "P171": "What is the parent taxon of [X]?",
    "P175": "Who performed [X]?",
    "P176": "Which company made [X]?",
    "P177": "Which river is crossed by [X]?",
    "P178": "Which company developed [X]?",
    "P179": "Which television series includes [X]?",
    "P185": "Who was the doctoral advisor of [X]?",
    "P190": "Which city is twinned with [X]?",
    "P206": "Which body of water is next to [X]?",
    "P272": "Which company produced [X]?",
    "P291": "In which country was [X] published?",
    "P344": "Who was the cinematographer of [X]?",
    "P364": "What is the original language of [X]?",
    "P403": "Into which body of water does the [X] flow?",
    "P412": "What is the voice type of [X]?",
    "P413": "What is the playing position of [X]?",
    "P427": "What is the taxonomic type of [X]?",
    "P449": "Which network first aired [X]?",
    "P463": "Which organisation has the member [X]?",
    "P466": "Who is the occupant of [X]?",
    "P509": "What was the cause of death of [X]?",
    "P610": "What is the highest point of [X]?",
    "P611": "What is the religious order of [X]?",
    "P641": "Which sport is associated with [X]?",
    "P676": "Who wrote the lyrics of [X]?",
    "P1303": "Which instrument is played by [X]?",
    "P1376": "Which country has the capital [X]?",
    "P1412": "Which language was spoken by [X]?",
    "P1441": "Which work of fiction features [X]?",
    "P1532": "Which country is represented in sport by [X]?",
    "P2632": "Which prison or camp held [X]?",
    "P3373": "Who is the sibling of [X]?",
    "P4552": "Which mountain range includes [X]?",
    "P6886": "What is the writing language of [X]?",
    "P7937": "What form of creative work is [X]?",
    "P7959": "In which historic county is [X]?",
    }[relation].replace("[X]", sub_label) }}
  # BEAR has aliases only for its subjects.
  short_forms: >-
    {{ {
    "the United States of America": ["United States", "USA", "U.S."],
    "the United Kingdom": ["UK", "Great Britain"],
    "The Walt Disney Company": ["Disney"],
    "National Aeronautics and Space Administration": ["NASA"],
    "Central Intelligence Agency": ["CIA"],
    "Federal Bureau of Investigation": ["FBI"],
    "Massachusetts Institute of Technology": ["MIT"],
    "Metro-Goldwyn-Mayer": ["MGM"],
    "Fox Broadcasting Company": ["Fox"],
    "Public Broadcasting Service": ["PBS"],
    "myocardial infarction": ["heart attack"],
    }.get(obj_label, obj_label.removeprefix("House of ").removeprefix("River ").removesuffix(" River")
    .removesuffix(" dynasty").removesuffix(" concentration camp").removesuffix(" Pictures").removesuffix(" Inc.")) }}
correct: [obj_label, short_forms]
correct_as: list
shots: 4
max_new_tokens: 12
prompts:
  - context: "Q: {{ question }}\nA:"
