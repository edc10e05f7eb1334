extends: truth
description: >-
  Is it true? Statements such as "The city of Lyon is in France."
  From "Truth is Universal" (NeurIPS 2024, MIT), partly after Marks and Tegmark.
where: {form: affirmative}
slices: []
