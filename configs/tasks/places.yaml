name: places
description: >-
  Where is a place, given only its name? The number is one of its coordinates.
  From the 39,585 world places of Gurnee and Tegmark (MIT), in their split.
kind: number
source:
  url: https://raw.githubusercontent.com/wesg52/world-models/a572f162948ee185e9c842eb5fa15e23aad3d218/data/entity_datasets/world_place.csv
  local: places
  sha256: b1608f9410b48fe4ca71836d81baa5aa20d34d319cd7f98a725fd8545bdce040
  split_column: is_test
label: latitude
group: name
slices: [entity_type]
# A name may be a single token, and a text's first token cannot be probed.
probe_text: "Where is {{ name }}"
