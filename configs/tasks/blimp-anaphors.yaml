extends: blimp
description: >-
  Which of two sentences is grammatical? BLiMP's 2,000 pairs on anaphor agreement (Warstadt et al., TACL 2020, CC BY 4.0).
where: {linguistics_term: anaphor_agreement}
slices: [UID]
