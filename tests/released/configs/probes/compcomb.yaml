# A similarity task gets the cosine test, which has nothing to fit. Give --out.
data:
  task: compcomb
