# The stages of every study, in order. A study changes them under its `stages` key.
extract:
  class_path: extract.stage.Extract
probes:
  class_path: probes.stage.Probe
components:
  class_path: probes.components.Components
logprob:
  class_path: functional.stage.LogProbability
mcq:
  class_path: functional.stage.MultipleChoice
compare:
  class_path: probes.compared.labels.Compare
# These two run on open tasks, and on the others where the study says `errors: true`.
answers:
  class_path: functional.answers.stage.Answer
errors:
  class_path: probes.errors.stage.Errors
# Off, unless the study says `interventions: true` or names this stage.
interventions:
  class_path: functional.interventions.stage.Intervene
