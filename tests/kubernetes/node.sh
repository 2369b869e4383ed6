# shellcheck shell=bash
# A node of tests/cluster: containerd, the kubelet and kube-proxy.

CGROUP_CONTROLLERS=(cpu cpuacct cpuset memory devices freezer blkio pids)

# isolate_node NAME NETWORK prepares the new namespaces of this process.
isolate_node() {
  local controller folder
  hostname "$1"
  mount -t sysfs sysfs /sys
  for folder in /run /sys/fs/cgroup /var/lib/kubelet /var/lib/cni /var/log/containers; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
  done
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  done
  mkdir /sys/fs/cgroup/systemd
  mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
  mount --make-rshared /
  create_bridge "$2"
}

# create_cgroup PATH. Its pods get the share of the processors that they would get on a machine of their own.
create_cgroup() {
  local controller setting
  for controller in "${CGROUP_CONTROLLERS[@]}" systemd; do mkdir -p "/sys/fs/cgroup/$controller/$1"; done
  for setting in cpuset.cpus cpuset.mems; do cat /sys/fs/cgroup/cpuset/$setting >"/sys/fs/cgroup/cpuset/$1/$setting"; done
  echo $(($(nproc) * 1024)) >"/sys/fs/cgroup/cpu/$1/cpu.shares"
}

cni_range() { echo "[{\"subnet\": \"$(with_length "$1" 0 "$2")\", \"gateway\": \"$(address "$1" 1 "$2")\"}]"; }
cni_route() { echo "{\"dst\": \"$(everywhere "$2")\", \"gw\": \"$(address "$1" 1 "$2")\"}"; }
ip_name() { echo "IP:$(address "$1" 1 "$2")"; }

# configure_node NAME NETWORK
configure_node() {
  local home=$STATE/$1
  mkdir -p "$home/cni" "$home/kubelet"
  cp node-login.json "$home/kubelet/config.json"
  certificate "$1-kubelet" -CA kubernetes-ca.crt -CAkey kubernetes-ca.key -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=$(each_family ip_name "$2")"
  cat >"$home/cni/10-pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "hairpinMode": true,
 "ipam": {"type": "host-local", "dataDir": "$home/ipam",
          "ranges": [$(each_family cni_range "$2")], "routes": [$(each_family cni_route "$2")]}}]}
JSON
  cat >"$home/containerd.toml" <<TOML
version = 2
root = "$home/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$REGISTRY/pause:latest"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$home/cni" }
registry = { config_path = "$STATE/registries" }
TOML
  cat >"$home/kubelet.yaml" <<YAML
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
 containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock", cgroupDriver: cgroupfs, cgroupRoot: /$CGROUP.$1,
 clusterDNS: ["$NODE_IP"], clusterDomain: $DOMAIN, maxPods: 250, registryPullQPS: 0,
 podLogsDir: $home/pod-logs, evictionHard: {memory.available: 100Mi}, imageGCHighThresholdPercent: 100,
 tlsCertFile: $home-kubelet.crt, tlsPrivateKeyFile: $home-kubelet.key, authorization: {mode: Webhook},
 authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: $STATE/kubernetes-ca.crt}},
 featureGates: {KubeletInUserNamespace: true}}
YAML
}

# start_node NAME NETWORK
start_node() {
  configure_node "$@"
  create_cgroup "$CGROUP.$1"
  daemon "$1-containerd" containerd --config "$1/containerd.toml"
  retry test -S /run/containerd/containerd.sock
  # A container that is created but not yet started counts as dead. With room for only one, a clean-up at that moment
  # would remove the container before it, whose exit code and log some tests read.
  daemon "$1-kubelet" kubelet --kubeconfig node-kubeconfig --config "$1/kubelet.yaml" \
    --maximum-dead-containers-per-container 2 \
    --node-ip "$(each_family address "$2" 1)" --root-dir "$STATE/$1/kubelet" --cert-dir "$STATE/$1/kubelet/pki"
  daemon "$1-kube-proxy" kube-proxy --kubeconfig node-kubeconfig --cluster-cidr "$(each_family pod_ranges)" \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}
