family: Qwen2.5-Coder
base: Qwen/Qwen2.5-Coder-7B
instruct: Qwen/Qwen2.5-Coder-7B-Instruct
large: Qwen/Qwen2.5-Coder-14B
