image: registry.example/inventory:1
port: 8080

# First write the configuration, and do so again after each upgrade of unstarve:
#   unstarve sidecar --write-config files/unstarve-proxy
sidecar:
  enabled: true
  image: haproxy:3.2
  # The headless Service of unstarve's chart. Only its addresses may set the limit.
  operator: unstarve-addresses.unstarve.svc.cluster.local
