# Thirty pods of one GPU each in the queue large.
apiVersion: batch/v1
kind: Job
metadata: {name: large-work}
spec:
  parallelism: 30
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: large}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
      - {name: main, image: registry.example/work:1, resources: {limits: {nvidia.com/gpu: "1"}}}
