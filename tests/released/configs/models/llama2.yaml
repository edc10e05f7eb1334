family: Llama 2
base: meta-llama/Llama-2-7b-hf
instruct: meta-llama/Llama-2-7b-chat-hf
large: meta-llama/Llama-2-13b-hf
