$schema: https://json-schema.org/draft/2020-12/schema
$id: urn:lakesieve:sft
version: 1.0.0
description: Chats that have an answer, as `curate` stores them or as OpenAI, ShareGPT or Alpaca do.
type: object
anyOf:
  - required: [messages]
  - required: [conversations]
  - required: [instruction, output]
properties:
  messages:
    type: array
    minItems: 2
    items:
      type: object
      required: [role]
      properties:
        role: {enum: [system, developer, user, assistant, tool]}
        content: {type: [string, array, "null"]}
    contains:
      properties: {role: {const: assistant}}
  conversations:
    type: array
    minItems: 2
    items:
      type: object
      required: [from, value]
      properties:
        value: {type: string}
    contains:
      properties: {from: {enum: [gpt, assistant, function_call]}}
  instruction: {type: string, pattern: '\S'}
  output: {type: [string, number], pattern: '\S'}
x-metrics:
  - {metric: rows.published, mustBeGreaterThan: 0}
  - {metric: validity.empty_answer, mustBeLessThan: 1, unit: percent, severity: warning}
  - {metric: doubts.prompt_injection, mustBeLessThan: 1, unit: percent, severity: warning}
