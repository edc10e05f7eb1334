extends: truth
description: >-
  Is it true? Negated statements such as "The city of Lyon is not in Peru."
  From "Truth is Universal" (NeurIPS 2024, MIT), partly after Marks and Tegmark.
where: {form: negation}
slices: []
