# shellcheck shell=bash
# etcd, the API server, the controller manager, the scheduler and DNS of tests/cluster. They run on the first node.

supervise_apiserver() {
  while true; do
    if [ ! -e apiserver.held ]; then
      kube-apiserver "$@" &
      echo $! >apiserver.pid
      wait $! || true
    fi
    sleep 0.3
  done
}

# while_apiserver_runs NAME CMD... ends CMD with the API server and starts it again afterwards, as losing its lease would.
# A controller that lives through an outage acts on stale lists for minutes: a ReplicaSet then may not replace a pod.
while_apiserver_runs() {
  local pid
  while true; do
    until kubectl get --raw /readyz &>/dev/null; do sleep 1; done
    "${@:2}" &
    pid=$!
    echo $pid >"$1.pid"
    tail --pid "$(<apiserver.pid)" --follow /dev/null &
    wait -n $pid $! || true
    kill -KILL $pid $! 2>/dev/null || true
    wait || true
  done
}

controller_manager() {
  # The long grace keeps a lone node and its pods ready while the kubelet recovers from an outage of the API server.
  local grace=3m
  [ ! -d node2 ] || grace=25s
  exec kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file kubernetes-ca.crt --service-account-private-key-file accounts.key --node-monitor-grace-period $grace
}

restart_controller_manager() { kill -KILL "$(<controller-manager.pid)"; }

configure_control_plane() {
  local token host=$NODE_IP
  [[ $host != *:* ]] || host="[$host]"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  certificate kubernetes-ca
  certificate kubernetes -CA kubernetes-ca.crt -CAkey kubernetes-ca.key -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$(address 96 1 "${FAMILIES[0]}"),DNS:kubernetes.default.svc"
  openssl genrsa -out accounts.key 2048
  cat >kubeconfig <<YAML
---
{apiVersion: v1, kind: Config, current-context: test,
 clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $STATE/kubernetes-ca.crt}}],
 users: [{name: admin, user: {token: "$token"}}],
 contexts: [{name: test, context: {cluster: test, user: admin}}]}
YAML
  sed "s/127.0.0.1/$host/" kubeconfig >node-kubeconfig
  cat >Corefile <<CONF
.:53 {
  bind $NODE_IP
  kubernetes $DOMAIN {
    kubeconfig $KUBECONFIG
    ttl 1
  }
  hosts /etc/hosts {
    fallthrough
  }
}
CONF
}

start_control_plane() {
  local gates=()
  configure_control_plane
  # This feature needs a newer etcd than Debian's, and older API servers refuse its name.
  if [[ $(kube-apiserver --help) = *SizeBasedListCostEstimate* ]]; then
    gates=(--feature-gates SizeBasedListCostEstimate=false)
  fi
  daemon etcd etcd --data-dir etcd --experimental-watch-progress-notify-interval 5s
  daemon apiserver supervise_apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$NODE_IP" \
    --tls-cert-file kubernetes.crt --tls-private-key-file kubernetes.key --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-cluster-ip-range "$(each_family with_length 96 0)" --allow-privileged \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate kubernetes.crt --kubelet-client-key kubernetes.key "${gates[@]}"
  retry kubectl get --raw /readyz
  retry kubectl create clusterrolebinding apiserver-to-kubelets --clusterrole system:kubelet-api-admin --user kubernetes
  daemon controller-manager while_apiserver_runs controller-manager controller_manager
  daemon scheduler while_apiserver_runs scheduler kube-scheduler --kubeconfig kubeconfig --leader-elect=false \
    --secure-port 0
  daemon coredns coredns -conf Corefile
}
