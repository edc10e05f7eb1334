family: Gemma 2
base: google/gemma-2-2b
instruct: google/gemma-2-2b-it
large: google/gemma-2-9b
