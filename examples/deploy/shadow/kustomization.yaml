# vcpolicy beside a running Volcano, with its policy and with no right to write.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
replicas:
  - {name: vcpolicy, count: 1}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shadow}
      - {op: remove, path: /spec/template/spec/priorityClassName}
      # The ConfigMap of a Helm release named `volcano`.
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/name, value: volcano-scheduler-configmap}
  - target: {name: vcpolicy-(write|lease)}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - target: {kind: ConfigMap}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
