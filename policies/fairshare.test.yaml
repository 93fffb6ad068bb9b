# yaml-language-server: $schema=../schemas/case.schema.json
name: a newcomer goes before a namespace that has had the cluster to itself
policy: fairshare.yaml
nodes:
  gpu: {gpu: 8}
cycles:
- jobs:
    ana/first: {gpu: 8}
    ana/second: {gpu: 8}
  expect:
    started: [ana/first]
- after: 1h
  jobs:
    ben/only: {gpu: 8}
  finish: [ana/first]
  expect:
    started: [ben/only]
