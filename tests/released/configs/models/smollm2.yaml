family: SmolLM2
base: HuggingFaceTB/SmolLM2-135M
instruct: HuggingFaceTB/SmolLM2-135M-Instruct
large: HuggingFaceTB/SmolLM2-360M
