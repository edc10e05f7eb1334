# Dhar, Peng and Søgaard, "Evaluating Adjective-Noun Compositionality in LLMs: Functional vs
# Representational Perspectives". Needs a GPU with 40 GB, and access to the gated Llama 2 and Gemma 2.
name: study1
out: runs/study1
models:
  - configs/models/llama2.yaml
  - configs/models/codellama.yaml
  - configs/models/qwen2.5-coder.yaml
  - configs/models/gemma2.yaml
tasks: [addone, plane, compcomb]
dtype: bfloat16
reading: contains
chat_variants: [instruct]
