# A probe of your own, on every cache in the run. Give --out.
# The class is built as MLP(width, classes, **init_args); any torch.nn.Module that takes those will do.
model:
  network:
    class_path: probes.mlp.MLP
    init_args: {hidden: 128, dropout: 0.1}
  training: {learning_rate: 0.001, batch_size: 64, max_epochs: 100, patience: 5}
