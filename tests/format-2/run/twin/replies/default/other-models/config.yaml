models:
- other_model:tiny
l2:
- 0.001
- 0.01
- 0.1
- 1.0
- 10.0
