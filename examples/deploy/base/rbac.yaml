apiVersion: v1
kind: ServiceAccount
metadata:
  name: vcpolicy
---
# All that `vcpolicy run --shadow` needs. `vcpolicy snapshot` also gets the Lease, for the plugins' state.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vcpolicy-read
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, resourcequotas, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  # Whose pods are spread by default.
  - {apiGroups: [""], resources: [services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules]
    verbs: [list, watch]
  - {apiGroups: [nodeinfo.volcano.sh], resources: [numatopologies], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  # Only for a policy with `metrics: {type: prometheus_adaptor}`.
  - {apiGroups: [custom.metrics.k8s.io], resources: ["*"], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vcpolicy-write
rules:
  # Leave out `delete` if your policy evicts nothing.
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [update]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues/status], verbs: [update]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create]}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vcpolicy-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [volcano], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vcpolicy-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcpolicy-read}
subjects:
  - {kind: ServiceAccount, name: vcpolicy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vcpolicy-write
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcpolicy-write}
subjects:
  - {kind: ServiceAccount, name: vcpolicy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vcpolicy-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vcpolicy-lease}
subjects:
  - {kind: ServiceAccount, name: vcpolicy}
