# Compares the summed log-probabilities of the candidates. Give --model.name, --data.task and --out.
model:
  method: logprob
  calibration_items: 512
  length_normalised: false
  pmi: false
