extends: clams
description: >-
  Which sentence has a verb that agrees with its subject? The English simple agreement pairs of CLAMS (Mueller et al.,
  ACL 2020, Apache 2.0). They have few subjects, so intervals are wide.
where: {language: en}
slices: []
