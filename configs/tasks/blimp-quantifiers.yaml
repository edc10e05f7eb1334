extends: blimp
description: >-
  Which of two sentences is grammatical? BLiMP's 4,000 pairs on quantifiers (Warstadt et al., TACL 2020, CC BY 4.0).
where: {linguistics_term: quantifiers}
slices: [UID]
