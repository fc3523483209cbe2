# Both hooks look at whole folders, since a policy is checked with its exceptions, CRDs and tests. Name them in `args`.
- id: pintle-lint
  name: pintle lint
  description: Find mistakes in Kyverno policies
  language: system
  entry: pintle lint
  args: [.]
  types_or: [yaml, json]
  pass_filenames: false

- id: pintle-test
  name: pintle test
  description: Run the tests of Kyverno policies
  language: system
  entry: pintle test --fail-only
  args: [.]
  types_or: [yaml, json]
  pass_filenames: false
