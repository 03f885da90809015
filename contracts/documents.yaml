apiVersion: v3.1.0
kind: DataContract
id: lakesieve-documents
version: 1.0.0
status: active
description:
  purpose: Documents for pretraining, each with a text, and an id of its own if it has one.
schema:
  - name: documents
    properties:
      - name: id
        unique: true
      - name: text
        logicalType: string
        required: true
        logicalTypeOptions:
          pattern: '\S'
    quality:
      - metric: rowCount
        mustBeGreaterThan: 0
      - type: custom
        engine: lakesieve
        severity: warning
        implementation:
          metric: duplicates.duplicate_rate
          mustBeLessThan: 0.05
