kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  kubeProxyMode: nftables
  serviceSubnet: 10.96.0.0/16
# The control plane keeps its taint: on a busy machine, pods beside the API server would get next to no CPU.
nodes:
  - role: control-plane
  - role: worker
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    maxPods: 250
  # All tests share the cluster at once, on a machine that may be busy for longer than a lease lasts.
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs: {leader-elect: "false", kube-api-qps: "200", kube-api-burst: "400"}
    scheduler:
      extraArgs: {leader-elect: "false"}
    etcd:
      local: {dataDir: /tmp/etcd}
