# First write the configuration, and do so again after each upgrade of unstarve:
#   unstarve sidecar --write-config unstarve-proxy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - inventory.yaml
patches:
  - path: sidecar.yaml
configMapGenerator:
  # Kustomize adds a digest to the name, so a new configuration replaces the pods.
  - name: inventory-unstarve-proxy
    files:
      - unstarve-proxy/1-process.cfg
      - unstarve-proxy/2-limit.cfg
      - unstarve-proxy/control.lua
      - unstarve-proxy/drain.sh
