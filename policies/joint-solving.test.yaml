# yaml-language-server: $schema=../schemas/case.schema.json
name: jobs that do not fit one by one fit together
about: Placed in order of arrival, the last is left out. Only 2 + 6 and 3 + 5 fills both nodes.
policy: joint-solving.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  small-a: {gpu: 2}
  small-b: {gpu: 3}
  large-a: {gpu: 5}
  large-b: {gpu: 6}
expect:
  started: [small-a, small-b, large-a, large-b]
---
name: a job is not passed over for several less urgent ones
policy: joint-solving.yaml
nodes:
  gpu: {gpu: 8}
jobs:
  urgent: {gpu: 5, priority: 100}
  half-a: {gpu: 4}
  half-b: {gpu: 4}
expect:
  started: [urgent]
