# A number.
kind: number
source: {files: lengths.csv, split_column: split}
label: letters
probe_text: "Spell {{ word }}"
