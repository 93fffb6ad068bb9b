# yaml-language-server: $schema=../schemas/case.schema.json
name: jobs that do not fit one by one fit together
about: Packed in order of arrival, both small jobs share a node, and one large job is left out.
policy: joint-solving.yaml
nodes:
  gpu: {count: 2, gpu: 8}
jobs:
  small-a: {gpu: 3}
  small-b: {gpu: 3}
  large-a: {gpu: 5}
  large-b: {gpu: 5}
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
