from compose.study.config import Study, TaskChoice  # noqa: F401  (the released path)
