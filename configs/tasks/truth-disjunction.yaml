extends: truth
description: >-
  Is it true? Two statements about a city, joined by "or".
  From "Truth is Universal" (NeurIPS 2024, MIT), partly after Marks and Tegmark.
where: {form: disjunction}
slices: []
