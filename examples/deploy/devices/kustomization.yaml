# The base, with the two strong rights that deviceshare's node lock and the queue gate need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: ClusterRole, name: vcpolicy-write}
    patch: |
      # deviceshare.NodeLockEnable
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [nodes], verbs: [get, update]}}
      # scheduling.volcano.sh/queue-allocation-gate
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [pods], verbs: [patch]}}
