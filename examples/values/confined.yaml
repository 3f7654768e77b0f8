# One team's operator: Roles only, its own tenant in Mimir, and a CRD that the admin has installed.
namespaces: [shop, shop-staging]
crds: {install: false}
providers:
  traefik:
    pods: {namespace: traefik}
rbac:
  extraTargets:
    - {apiGroup: argoproj.io, resource: rollouts}
sources:
  default:
    url: https://mimir.monitoring/prometheus
    headers: {X-Scope-OrgID: shop}
    matchers: {cluster: prod}
    basicAuth:
      username: shop
      password: {secretName: mimir-reader, key: password}
    tls:
      ca: {secretName: mimir-reader, key: ca.crt}
