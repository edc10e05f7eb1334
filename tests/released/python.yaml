# The Python names in the docs of the first release, with the arguments that each took there.
# `positional` arguments keep their order; `keywords` are given by name.
compose:Activations.open: {positional: [folder]}
compose:Activations.layer: {positional: [self, layer, split]}
compose:Backbone.load:
  positional: [name]
  keywords: [dtype, device, chat, revision, pack_size, device_map, trust_remote_code, random_weights]
compose:Backbone.score: {positional: [self, pairs]}
compose:Backbone.hidden_states: {positional: [self, texts, layers], keywords: [pooling]}
compose:Backbone.generate: {positional: [self, prompts, max_new_tokens]}
compose.activations:prune: {positional: [folder]}
compose.job:Stage.run: {positional: [self, job]}
compose.job:Stage.cost: {positional: [self, job]}
compose.report:summary: {positional: [runs, reading]}
compose.report:write_report: {positional: [runs, out, reading]}
compose:Run.open: {positional: [folder]}
compose.study:run_study: {positional: [study]}
compose.study:Study:
  positional: [models, tasks, out]
  keywords: [name, limit, fold, seed, chat, chat_variants, pooling, random_weights, interventions, stages, dtype, device,
    device_map, devices, num_nodes, pack_size, trust_remote_code, model_index, scratch, prune, reading, report, dry_run,
    overwrite, wandb]
compose.verdicts:judge: {positional: [run]}
probes:fit_linear: {positional: [x, y, l2]}
probes.mlp:MLP: {positional: [width, classes], keywords: [hidden, dropout]}
extract.stage:Extract: {keywords: [layers, shard_size, restore]}
probes.stage:Probe: {keywords: [l2, network, name, training, baselines, control, code_length, source, memory_mb]}
functional.stage:LogProbability: {keywords: [calibration_items, length_normalised, pmi, pmi_context]}
functional.stage:MultipleChoice: {keywords: [max_new_tokens, both_orders]}
functional.interventions.stage:Intervene:
  keywords: [layers, steer, strengths, erase, patch, word, controls, test_items, train_items]
