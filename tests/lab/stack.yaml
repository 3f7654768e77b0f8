apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lab-prometheus}
rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-prometheus}
subjects:
  - {kind: ServiceAccount, name: prometheus, namespace: default}
---
# For the tests that run Traefik as pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lab-traefik}
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, pods, secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io, networking.k8s.io, gateway.networking.k8s.io, traefik.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
    resources: ["*/status"]
    verbs: [update]
