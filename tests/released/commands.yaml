compose run:
  flags: [--chat, --chat_variants, --config, --device, --device_map, --devices, --dry_run, --dtype, --fold, --help, --interventions,
    --limit, --model_index, --models, --models.help, --name, --num_nodes, --out, --overwrite, --pack_size, --pooling,
    --print_config, --prune, --random_weights, --reading, --report, --scratch, --seed, --stages, --tasks, --tasks.help,
    --trust_remote_code, --wandb, --wandb.entity, --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    models: null
    tasks: null
    out: null
    name: null
    limit: null
    fold: 1
    seed: 0
    chat: false
    chat_variants: []
    pooling: last
    random_weights: false
    interventions: false
    stages: {}
    dtype: float32
    device: auto
    device_map: null
    devices: 1
    num_nodes: 1
    pack_size: null
    trust_remote_code: false
    model_index: null
    scratch: null
    prune: false
    reading: strict
    report: true
    dry_run: false
    overwrite: false
    wandb: {mode: auto, project: compose, entity: null, group: null}
compose fetch:
  flags: [--config, --fold, --help, --model_index, --models, --tasks, --trust_remote_code]
  defaults: null
compose report:
  flags: [--help, --out, --reading, --wandb]
  defaults: null
compose new:
  flags: [--group, --help, --label, --out, --sheet]
  defaults: null
compose show:
  flags: [--chat, --fold, --help, --items, --model, --pooling, --revision, --seed, --trust_remote_code]
  defaults: null
extract:
  flags: [--chat, --config, --device, --device_map, --devices, --dtype, --fold, --help, --layers, --limit, --model, --num_nodes,
    --out, --overwrite, --pack_size, --pooling, --print_config, --random_weights, --revision, --seed, --shard_size, --task,
    --trust_remote_code, --wandb, --wandb.entity, --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    model: null
    task: null
    out: null
    layers: null
    pooling: last
    dtype: float32
    device: auto
    devices: 1
    num_nodes: 1
    device_map: null
    chat: false
    revision: null
    trust_remote_code: false
    random_weights: false
    fold: 1
    limit: null
    seed: 0
    shard_size: 1024
    pack_size: null
    overwrite: false
    wandb: {mode: auto, project: compose, entity: null, group: null}
probes fit:
  flags: [--config, --data, --data.activations, --data.memory_mb, --data.model, --data.task, --help, --model, --model.baselines,
    --model.code_length, --model.control, --model.l2, --model.name, --model.network, --model.source, --model.training,
    --model.training.batch_size, --model.training.learning_rate, --model.training.max_epochs, --model.training.patience,
    --model.training.weight_decay, --out, --print_config, --trainer, --trainer.accelerator, --trainer.accelerator.help,
    --trainer.accumulate_grad_batches, --trainer.barebones, --trainer.benchmark, --trainer.callbacks, --trainer.callbacks.help,
    --trainer.check_val_every_n_epoch, --trainer.default_root_dir, --trainer.detect_anomaly, --trainer.deterministic,
    --trainer.devices, --trainer.enable_autolog_hparams, --trainer.enable_checkpointing, --trainer.enable_model_summary,
    --trainer.enable_progress_bar, --trainer.fast_dev_run, --trainer.gradient_clip_algorithm, --trainer.gradient_clip_val,
    --trainer.inference_mode, --trainer.limit_predict_batches, --trainer.limit_test_batches, --trainer.limit_train_batches,
    --trainer.limit_val_batches, --trainer.log_every_n_steps, --trainer.logger, --trainer.logger.help, --trainer.max_epochs,
    --trainer.max_steps, --trainer.max_time, --trainer.min_epochs, --trainer.min_steps, --trainer.model_registry, --trainer.num_nodes,
    --trainer.num_sanity_val_steps, --trainer.overfit_batches, --trainer.plugins, --trainer.plugins.help, --trainer.precision,
    --trainer.profiler, --trainer.profiler.help, --trainer.reload_dataloaders_every_n_epochs, --trainer.strategy, --trainer.strategy.help,
    --trainer.sync_batchnorm, --trainer.use_distributed_sampler, --trainer.val_check_interval, --wandb, --wandb.entity,
    --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    trainer: {accelerator: cpu, strategy: auto, devices: 1, num_nodes: 1, precision: null, logger: null, callbacks: null,
      fast_dev_run: false, max_epochs: 1, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, limit_train_batches: null,
      limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, overfit_batches: 0.0, val_check_interval: null,
      check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: null, enable_checkpointing: false, enable_progress_bar: false,
      enable_model_summary: false, accumulate_grad_batches: 1, gradient_clip_val: null, gradient_clip_algorithm: null,
      deterministic: null, benchmark: null, inference_mode: true, use_distributed_sampler: false, profiler: null, detect_anomaly: false,
      barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0, default_root_dir: null,
      enable_autolog_hparams: true, model_registry: null}
    model:
      l2: [0.001, 0.01, 0.1, 1.0, 10.0]
      network: null
      name: null
      training: {learning_rate: 0.001, weight_decay: 0.01, batch_size: 64, max_epochs: 100, patience: 5}
      baselines: true
      control: true
      code_length: false
      source: null
    data: {task: null, model: null, activations: null, memory_mb: 512}
    out: null
    wandb: {mode: auto, project: compose, entity: null, group: null}
probes test:
  flags: [--config, --data, --data.activations, --data.memory_mb, --data.model, --data.task, --help, --model, --model.baselines,
    --model.code_length, --model.control, --model.l2, --model.name, --model.network, --model.source, --model.training,
    --model.training.batch_size, --model.training.learning_rate, --model.training.max_epochs, --model.training.patience,
    --model.training.weight_decay, --out, --print_config, --trainer, --trainer.accelerator, --trainer.accelerator.help,
    --trainer.accumulate_grad_batches, --trainer.barebones, --trainer.benchmark, --trainer.callbacks, --trainer.callbacks.help,
    --trainer.check_val_every_n_epoch, --trainer.default_root_dir, --trainer.detect_anomaly, --trainer.deterministic,
    --trainer.devices, --trainer.enable_autolog_hparams, --trainer.enable_checkpointing, --trainer.enable_model_summary,
    --trainer.enable_progress_bar, --trainer.fast_dev_run, --trainer.gradient_clip_algorithm, --trainer.gradient_clip_val,
    --trainer.inference_mode, --trainer.limit_predict_batches, --trainer.limit_test_batches, --trainer.limit_train_batches,
    --trainer.limit_val_batches, --trainer.log_every_n_steps, --trainer.logger, --trainer.logger.help, --trainer.max_epochs,
    --trainer.max_steps, --trainer.max_time, --trainer.min_epochs, --trainer.min_steps, --trainer.model_registry, --trainer.num_nodes,
    --trainer.num_sanity_val_steps, --trainer.overfit_batches, --trainer.plugins, --trainer.plugins.help, --trainer.precision,
    --trainer.profiler, --trainer.profiler.help, --trainer.reload_dataloaders_every_n_epochs, --trainer.strategy, --trainer.strategy.help,
    --trainer.sync_batchnorm, --trainer.use_distributed_sampler, --trainer.val_check_interval, --wandb, --wandb.entity,
    --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    trainer: {accelerator: cpu, strategy: auto, devices: 1, num_nodes: 1, precision: null, logger: null, callbacks: null,
      fast_dev_run: false, max_epochs: 1, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, limit_train_batches: null,
      limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, overfit_batches: 0.0, val_check_interval: null,
      check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: null, enable_checkpointing: false, enable_progress_bar: false,
      enable_model_summary: false, accumulate_grad_batches: 1, gradient_clip_val: null, gradient_clip_algorithm: null,
      deterministic: null, benchmark: null, inference_mode: true, use_distributed_sampler: false, profiler: null, detect_anomaly: false,
      barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0, default_root_dir: null,
      enable_autolog_hparams: true, model_registry: null}
    model:
      l2: [0.001, 0.01, 0.1, 1.0, 10.0]
      network: null
      name: null
      training: {learning_rate: 0.001, weight_decay: 0.01, batch_size: 64, max_epochs: 100, patience: 5}
      baselines: true
      control: true
      code_length: false
      source: null
    data: {task: null, model: null, activations: null, memory_mb: 512}
    out: null
    wandb: {mode: auto, project: compose, entity: null, group: null}
functional test:
  flags: [--config, --data, --data.fold, --data.limit, --data.seed, --data.task, --help, --model, --model.both_orders,
    --model.calibration_items, --model.chat, --model.device, --model.device_map, --model.dtype, --model.length_normalised,
    --model.max_new_tokens, --model.method, --model.name, --model.pack_size, --model.pmi, --model.pmi_context, --model.revision,
    --model.trust_remote_code, --out, --overwrite, --print_config, --trainer, --trainer.accelerator, --trainer.accelerator.help,
    --trainer.accumulate_grad_batches, --trainer.barebones, --trainer.benchmark, --trainer.callbacks, --trainer.callbacks.help,
    --trainer.check_val_every_n_epoch, --trainer.default_root_dir, --trainer.detect_anomaly, --trainer.deterministic,
    --trainer.devices, --trainer.enable_autolog_hparams, --trainer.enable_checkpointing, --trainer.enable_model_summary,
    --trainer.enable_progress_bar, --trainer.fast_dev_run, --trainer.gradient_clip_algorithm, --trainer.gradient_clip_val,
    --trainer.inference_mode, --trainer.limit_predict_batches, --trainer.limit_test_batches, --trainer.limit_train_batches,
    --trainer.limit_val_batches, --trainer.log_every_n_steps, --trainer.logger, --trainer.logger.help, --trainer.max_epochs,
    --trainer.max_steps, --trainer.max_time, --trainer.min_epochs, --trainer.min_steps, --trainer.model_registry, --trainer.num_nodes,
    --trainer.num_sanity_val_steps, --trainer.overfit_batches, --trainer.plugins, --trainer.plugins.help, --trainer.precision,
    --trainer.profiler, --trainer.profiler.help, --trainer.reload_dataloaders_every_n_epochs, --trainer.strategy, --trainer.strategy.help,
    --trainer.sync_batchnorm, --trainer.use_distributed_sampler, --trainer.val_check_interval, --wandb, --wandb.entity,
    --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    trainer: {accelerator: auto, strategy: auto, devices: 1, num_nodes: 1, precision: null, logger: null, callbacks: null,
      fast_dev_run: false, max_epochs: 1, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, limit_train_batches: null,
      limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, overfit_batches: 0.0, val_check_interval: null,
      check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: null, enable_checkpointing: false, enable_progress_bar: false,
      enable_model_summary: false, accumulate_grad_batches: 1, gradient_clip_val: null, gradient_clip_algorithm: null,
      deterministic: null, benchmark: null, inference_mode: true, use_distributed_sampler: false, profiler: null, detect_anomaly: false,
      barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0, default_root_dir: null,
      enable_autolog_hparams: true, model_registry: null}
    model: {name: null, method: logprob, calibration_items: 512, length_normalised: false, pmi: false, pmi_context: '',
      max_new_tokens: 8, both_orders: true, chat: false, dtype: float32, device: auto, device_map: null, revision: null,
      trust_remote_code: false, pack_size: null}
    data: {task: null, fold: 1, limit: null, seed: 0}
    out: null
    wandb: {mode: auto, project: compose, entity: null, group: null}
    overwrite: false
functional intervene:
  flags: [--config, --data, --data.fold, --data.limit, --data.seed, --data.task, --edits, --edits.controls, --edits.erase,
    --edits.layers, --edits.patch, --edits.steer, --edits.strengths, --edits.test_items, --edits.train_items, --edits.word,
    --help, --model, --model.chat, --model.device, --model.device_map, --model.dtype, --model.name, --model.pack_size,
    --model.pooling, --model.revision, --model.trust_remote_code, --out, --overwrite, --print_config, --trainer, --trainer.accelerator,
    --trainer.accelerator.help, --trainer.accumulate_grad_batches, --trainer.barebones, --trainer.benchmark, --trainer.callbacks,
    --trainer.callbacks.help, --trainer.check_val_every_n_epoch, --trainer.default_root_dir, --trainer.detect_anomaly,
    --trainer.deterministic, --trainer.devices, --trainer.enable_autolog_hparams, --trainer.enable_checkpointing, --trainer.enable_model_summary,
    --trainer.enable_progress_bar, --trainer.fast_dev_run, --trainer.gradient_clip_algorithm, --trainer.gradient_clip_val,
    --trainer.inference_mode, --trainer.limit_predict_batches, --trainer.limit_test_batches, --trainer.limit_train_batches,
    --trainer.limit_val_batches, --trainer.log_every_n_steps, --trainer.logger, --trainer.logger.help, --trainer.max_epochs,
    --trainer.max_steps, --trainer.max_time, --trainer.min_epochs, --trainer.min_steps, --trainer.model_registry, --trainer.num_nodes,
    --trainer.num_sanity_val_steps, --trainer.overfit_batches, --trainer.plugins, --trainer.plugins.help, --trainer.precision,
    --trainer.profiler, --trainer.profiler.help, --trainer.reload_dataloaders_every_n_epochs, --trainer.strategy, --trainer.strategy.help,
    --trainer.sync_batchnorm, --trainer.use_distributed_sampler, --trainer.val_check_interval, --wandb, --wandb.entity,
    --wandb.group, --wandb.mode, --wandb.project]
  defaults:
    trainer: {accelerator: auto, strategy: auto, devices: 1, num_nodes: 1, precision: null, logger: null, callbacks: null,
      fast_dev_run: false, max_epochs: 1, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, limit_train_batches: null,
      limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, overfit_batches: 0.0, val_check_interval: null,
      check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: null, enable_checkpointing: false, enable_progress_bar: false,
      enable_model_summary: false, accumulate_grad_batches: 1, gradient_clip_val: null, gradient_clip_algorithm: null,
      deterministic: null, benchmark: null, inference_mode: true, use_distributed_sampler: false, profiler: null, detect_anomaly: false,
      barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0, default_root_dir: null,
      enable_autolog_hparams: true, model_registry: null}
    model: {name: null, chat: false, pooling: last, dtype: float32, device: auto, device_map: null, revision: null, trust_remote_code: false,
      pack_size: null}
    data: {task: null, fold: 1, limit: null, seed: 0}
    out: null
    wandb: {mode: auto, project: compose, entity: null, group: null}
    edits:
      layers: null
      steer: [probe, mean]
      strengths: [0.5, 1.0, 2.0]
      erase: [probed, item]
      patch: [last, word]
      word: null
      controls: 4
      test_items: 1024
      train_items: 512
    overwrite: false
