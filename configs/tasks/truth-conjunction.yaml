extends: truth
description: >-
  Is it true? Two statements about cities, joined by "and".
  From "Truth is Universal" (NeurIPS 2024, MIT), partly after Marks and Tegmark.
where: {form: conjunction}
slices: []
