# Steering, erasure and patching, on the probe in the run folder. Give --model.name, --data.task and --out.
edits:
  steer: [probe, mean]
  strengths: [0.5, 1, 2]
  erase: [probed, item]
  patch: [last, word]
  controls: 4
  test_items: 1024
  train_items: 512
