family: Falcon
base: tiiuae/falcon-7b
instruct: tiiuae/falcon-7b-instruct
large: tiiuae/falcon-40b
