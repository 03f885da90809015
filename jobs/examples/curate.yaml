# lakesieve curate jobs/examples/sample.jsonl --out lake --config jobs/examples/curate.yaml
# docs/settings.md lists every setting. Flags win over this file.
duplicates:
  threshold: 0.85
  keep: longest
clean:
  zero_width: false
validity:
  max_unreadable: 0.2
