# Generated multiple choice, read both strictly and by `contains`. Give --model.name, --data.task and --out.
model:
  method: mcq
  max_new_tokens: 8
  both_orders: true
