# "Toward a sheaf-theoretic understanding of compositionality in LLMs". Needs access to the gated Llama 2,
# and about 100 GB of GPU memory for Falcon-40B and Mixtral.
name: study2
out: runs/study2
models:
  - configs/models/falcon.yaml
  - configs/models/llama2.yaml
  - configs/models/codellama.yaml
  - configs/models/mistral.yaml
tasks: [scan, antails, compcomb, plane-given]
dtype: bfloat16
reading: contains
chat_variants: [instruct]
