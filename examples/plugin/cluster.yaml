apiVersion: v1
kind: Node
metadata: {name: a, labels: {example.com/price: "900"}}
status: {allocatable: {cpu: 8, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {example.com/price: "400"}}
status: {allocatable: {cpu: 8, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: c, labels: {example.com/price: "100"}}
status: {allocatable: {cpu: 8, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata: {name: work}
spec:
  schedulerName: volcano
  containers:
  - {name: main, image: work, resources: {requests: {cpu: 2}}}
