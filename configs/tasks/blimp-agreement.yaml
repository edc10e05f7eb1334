extends: blimp
description: >-
  Which of two sentences is grammatical? BLiMP's 6,000 pairs on subject-verb agreement (Warstadt et al., TACL 2020, CC BY 4.0).
where: {linguistics_term: subject_verb_agreement}
slices: [UID]
