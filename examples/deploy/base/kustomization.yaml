# vcpolicy beside Volcano's controller and CRDs, in place of its scheduler.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: volcano-system
resources: [rbac.yaml, deployment.yaml]
images:
  - {name: vcpolicy, newName: registry.example.com/vcpolicy, newTag: 0.1.0}
configMapGenerator:
  - name: vcpolicy
    files: [volcano-scheduler.conf]
    # The name stays, so a changed policy is reloaded and no pod restarts.
    options: {disableNameSuffixHash: true}
