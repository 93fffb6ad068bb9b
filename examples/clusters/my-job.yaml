# A job that has not been submitted yet. Would it start?
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: my-job, namespace: research}
spec:
  queue: research
  tasks:
  - name: worker
    replicas: 2
    template:
      spec:
        nodeSelector: {gpu-model: a100}
        containers:
        - name: main
          image: registry.example/train:1
          resources:
            limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: "2"}
