$schema: https://json-schema.org/draft/2020-12/schema
$id: urn:lakesieve:preference
version: 1.0.0
description: Pairs of a chosen and a rejected answer, each a text, a turn or a list of turns.
type: object
required: [chosen, rejected]
properties:
  chosen: {type: [string, object, array], pattern: '\S', minProperties: 1, minItems: 1}
  rejected: {type: [string, object, array], pattern: '\S', minProperties: 1, minItems: 1}
x-metrics:
  - {metric: rows.published, mustBeGreaterThan: 0}
  - {metric: duplicates.duplicate_rate, mustBeLessThan: 0.05, severity: warning}
