# shellcheck shell=bash
# What the cluster tests and the benchmark share: installing ebb on kubectl's current cluster.
# Source it from the repository's root.

: "${CLUSTER_REGISTRY:?must name a registry that this machine can push to and the cluster can pull from}"

system() { kubectl --namespace knative-serving "$@"; }

# install_ebb DIRECTORY installs the programs found there with Kourier's Envoy, and exports EBB_BINARY,
# EBB_IMAGE and EBB_ENVOY_IMAGE. The default class is ebb.
install_ebb() {
  EBB_ENVOY_IMAGE=$(tests/push-image "$CLUSTER_REGISTRY/envoy" "$1/../envoy/envoy/_bin/envoy")
  EBB_BINARY=$(realpath "$1/ebb")
  release/image.py --uncompressed "$1/image" "$1" >/dev/null
  EBB_IMAGE=$CLUSTER_REGISTRY/ebb@$(release/push "$1/image" "$CLUSTER_REGISTRY/ebb:latest")
  export EBB_BINARY EBB_IMAGE EBB_ENVOY_IMAGE
  "$EBB_BINARY" manifests --image "$EBB_IMAGE" --ingress kourier --envoy-image "$EBB_ENVOY_IMAGE" |
    sed '/^data:$/{N;/\n  ingress-class:/d}' | kubectl apply --server-side --force-conflicts -f - >/dev/null
}

# Runs one pod of each Deployment, which stops within seconds. Most tests need no more, and it saves their time.
shrink_ebb() {
  local name
  for name in ebb-controller ebb-proxy kourier-gateway; do
    printf '{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "%s"}, "spec": {"replicas": 1}}' $name |
      system apply --server-side --force-conflicts --field-manager tests -f -
    system set env deployment/$name EBB_DRAIN_SECONDS=3
  done >/dev/null
}

# push_test_images TARGET publishes the test app and the test component, in both registries, and exports EBB_TEST_APP.
push_test_images() {
  local image
  EBB_TEST_APP=$(tests/push-image "$CLUSTER_REGISTRY/ebb-test-app" "$1/debug/ebb-test-app")
  export EBB_TEST_APP
  tests/push-image "$CLUSTER_REGISTRY/ebb-test-guest" "$1/wasm32-wasip2/plugin/ebb_test_guest.wasm" >/dev/null
  [ -n "${CLUSTER_PRIVATE_REGISTRY:-}" ] || return 0
  for image in ebb-test-app:latest ebb-test-guest:latest; do
    skopeo copy --quiet --preserve-digests --src-tls-verify=false --dest-tls-verify=false \
      --dest-creds "$CLUSTER_PRIVATE_REGISTRY_LOGIN" \
      "docker://$CLUSTER_REGISTRY/$image" "docker://$CLUSTER_PRIVATE_REGISTRY/$image"
  done
}

# install_test_policy TARGET installs the Plugin faulty, and exports where the tests find the other components.
install_test_policy() {
  local image=$CLUSTER_REGISTRY/faulty:latest digest
  export EBB_TEST_COMPONENTS=$1/wasm32-wasip2/plugin EBB_TEST_PYTHON_POLICY=$1/policy-python.wasm XDG_CACHE_HOME=$1/tmp
  digest=$("$EBB_BINARY" plugin push "$EBB_TEST_COMPONENTS/ebb_faulty.wasm" "$image" | grep -o 'digest: [^ ]*')
  "$EBB_BINARY" apply -f - <<YAML
apiVersion: ebb.dev/v1alpha1
kind: Plugin
metadata: {name: faulty}
spec: {source: {image: "$image"}, $digest}
YAML
}

# Publishes an image with Git, its server and crane, has the adapter job use it, and exports EBB_TEST_BUILDER.
install_test_builder() {
  local git
  git=$(git --exec-path)
  EBB_TEST_BUILDER=$(tests/push-image "$CLUSTER_REGISTRY/ebb-test-builder" tests/app/git-server \
    "$git/git" "$git/git-remote-http" "$git/git-http-backend" "$(command -v busybox)" "$(command -v crane)")
  export EBB_TEST_BUILDER
  "$EBB_BINARY" apply -f - <<YAML
apiVersion: ebb.dev/v1alpha1
kind: Plugin
metadata: {name: job}
spec:
  configuration:
    git-image: $EBB_TEST_BUILDER
    template.copy: |
      parameters: [{name: FROM}]
      steps: [{name: copy, image: "$EBB_TEST_BUILDER", command: [crane, --insecure, copy, "\${FROM}", "\$(IMAGE)"]}]
YAML
}

# Waits until ebb runs, and configures it.
configure_ebb() {
  local output deadline
  system rollout status deployment/ebb-controller deployment/ebb-proxy deployment/kourier-gateway --timeout 120s
  deadline=$((SECONDS + 60))
  until output=$(kubectl apply --server-side --dry-run=server -f examples/hello-container.yaml 2>&1); do
    if [ $SECONDS -ge $deadline ]; then
      echo "ebb's webhook does not admit a Service: $output" >&2
      return 1
    fi
    sleep 0.3
  done
  configure_domain
}

# Gives ebb the domain example.com, and lets Services start with no pods.
configure_domain() {
  system patch configmap config-domain --patch '{"data": {"example.com": ""}}'
  system patch configmap config-autoscaler --patch '{"data": {"allow-zero-initial-scale": "true"}}'
}

# node_port SERVICE PORT prints HOST:PORT of that port, by its name, on the first node.
node_port() {
  local node port
  node=$(kubectl get nodes -o 'jsonpath={.items[0].status.addresses[?(@.type=="InternalIP")].address}')
  port=$(system get service "$1" -o "jsonpath={.spec.ports[?(@.name=='$2')].nodePort}")
  node=${node%% *}
  [[ $node != *:* ]] || node="[$node]"
  echo "$node:$port"
}

# Prints HOST:PORT of the public listener.
gateway() { echo "${CLUSTER_GATEWAY:-$(node_port ebb http)}"; }

# report_failure FILE shows the state of ebb's pods and the end of their logs, and keeps the whole logs in FILE.
report_failure() {
  local pod
  : >"$1"
  system get pods -o wide
  system get events --field-selector type=Warning
  for pod in $(system get pods -o name); do
    echo "--- $pod" | tee -a "$1"
    { system logs "$pod" --previous 2>/dev/null || true; system logs "$pod" || true; } | tee -a "$1" | tail -n 60
  done
  echo "The whole logs are in $1"
} >&2
