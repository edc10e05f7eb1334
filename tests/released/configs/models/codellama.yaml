family: CodeLlama
base: codellama/CodeLlama-7b-hf
instruct: codellama/CodeLlama-7b-Instruct-hf
large: codellama/CodeLlama-13b-hf
