# For every setting in commands.yaml, a value that the first release took and that is not its default.
# A setting is looked up by its whole name, and else by the last part of it.
activations: runs/a/tiny/addone/default/activations
baselines: false
batch_size: 8
both_orders: false
calibration_items: 256
chat: true
chat_variants: [instruct]
code_length: true
control: false
controls: 1
device: cpu
device_map: auto
devices: 2
dry_run: true
dtype: bfloat16
entity: my-team
erase: [item]
fold: 2
group: my-group
interventions: true
l2: [0.5, 2.0]
layers: [0, 3]
learning_rate: 0.01
length_normalised: true
limit: {train: 6000}
max_epochs: 7
max_new_tokens: 3
memory_mb: 64
method: mcq
mode: offline
model: owner/model
model_index: 3
models: [owner/model, owner/other@step1000]
name: mine
network: {class_path: probes.mlp.MLP, init_args: {hidden: 128}}
num_nodes: 2
out: runs/a
overwrite: true
pack_size: 128
patch: [word]
patience: 2
pmi: true
pmi_context: Answer
pooling: word:adjective
project: my-project
prune: true
random_weights: true
reading: contains
report: false
revision: step1000
scratch: scratch/compose
seed: 3
shard_size: 16
source: addone
stages: {mcq: null, logprob: {init_args: {pmi: true}}}
steer: [mean]
strengths: [1.0, 4.0]
task: addone
tasks: [addone, my-task.yaml]
test_items: 480
train_items: 192
trust_remote_code: true
weight_decay: 0.1
word: adjective
trainer.accelerator: gpu
trainer.logger: false
