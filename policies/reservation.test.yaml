# yaml-language-server: $schema=../schemas/case.schema.json
name: room held for a gang is lent only to a job that ends in time
policy: reservation.yaml
nodes:
  gpu: {count: 2, gpu: 8}
cycles:
- jobs:
    running: {gpu: 8, pod: {spec: {activeDeadlineSeconds: 3600}}}
- jobs:
    gang: {pods: 2, gpu: 8}
    silent: {gpu: 1}
    long: {gpu: 1, pod: {spec: {activeDeadlineSeconds: 7200}}}
    short: {gpu: 1, annotations: {vcpolicy/run-time: 30m}}
  expect:
    started: [short]
    reasons: {long: held for job default/gang, silent: held for job default/gang}
- after: 1h
  finish: [running, short]
  expect:
    started: [gang]
