# Twenty rules, beside the columns' types. peers/gx_gate.py has the same as expectations.
apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
customProperties:
  - {property: tolerance, value: 0.01}
schema:
  - name: orders
    properties:
      - {name: id, logicalType: integer, required: true, unique: true}
      - name: customer
        logicalType: string
        required: true
        logicalTypeOptions: {pattern: '^C[0-9]{7}$'}
      - name: email
        logicalType: string
        logicalTypeOptions: {pattern: '^[^@ ]+@[^@ ]+$', maxLength: 60}
      - name: amount
        logicalType: number
        required: true
        logicalTypeOptions: {minimum: 0, maximum: 10000}
      - name: quantity
        logicalType: integer
        required: true
        logicalTypeOptions: {minimum: 1, maximum: 50}
      - name: status
        logicalType: string
        required: true
        enum: [{value: new}, {value: paid}, {value: sent}, {value: returned}]
      - name: country
        logicalType: string
        logicalTypeOptions: {minLength: 2, maxLength: 2}
      - name: created
        logicalType: timestamp
        required: true
        logicalTypeOptions: {minimum: "2020-01-01T00:00:00Z"}
      - name: note
        logicalType: string
        logicalTypeOptions: {maxLength: 200}
    quality:
      - {metric: rowCount, mustBeGreaterThan: 1000}
