$schema: https://json-schema.org/draft/2020-12/schema
$id: urn:lakesieve:labelled
version: 1.0.0
description: Texts with a class, in a column named label or category.
type: object
required: [text]
anyOf:
  - required: [label]
  - required: [category]
properties:
  text: {type: string, pattern: '\S'}
  label: {type: [string, integer, boolean], pattern: '\S'}
  category: {type: [string, integer, boolean], pattern: '\S'}
x-metrics:
  - {metric: balance.classes, mustBeGreaterThan: 1}
  - {metric: balance.entropy_share, mustBeGreaterOrEqualTo: 0.9, severity: warning}
