family: Mistral
base: mistralai/Mistral-7B-v0.1
instruct: mistralai/Mistral-7B-Instruct-v0.1
large: mistralai/Mixtral-8x7B-v0.1
