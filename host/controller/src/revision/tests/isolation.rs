//! Which Wasm Revisions share the runner.

use super::*;

/// The condition `SharedRunner`, once the loop has seen these objects.
fn decides<const N: usize>(name: &'static str, objects: [Object; N], expected: &'static str) -> Row {
    let is_shared = expected == SHARES;
    let row = row(name).given(objects).condition(expected).assigned(1, if is_shared { "{}" } else { "null" });
    row.status(if is_shared { "{isolation: shared}" } else { "{isolation: pod}" })
}

const SHARES: &str = "SharedRunner True  runs in its namespace's runner";

fn namespace(name: &str) -> Object {
    object("v1", "Namespace", name).with("metadata.namespace", "null")
}

fn policy(spec: &str) -> Object {
    object("networking.k8s.io/v1", "NetworkPolicy", "rules").with("spec", spec)
}

#[tokio::test(start_paused = true)]
async fn template_that_needs_a_pod_gets_one() {
    let pod = |fields, expected| decides(fields, [wasm(1).with("spec", fields)], expected);
    let container = |fields, expected| decides(fields, [wasm(1).with_container(fields)], expected);
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "app-00001").label(keys::REVISION_UID, "a");
    let annotated = |key, value, expected| decides(key, [wasm(1).annotation(key, value)], expected);
    let rows = [
        annotated(keys::ISOLATION, "pod", "SharedRunner False Requested remove that annotation"),
        annotated(keys::ISOLATION, "shared", SHARES),
        pod("{serviceAccountName: default, dnsPolicy: ClusterFirst, nodeSelector: {}, hostPID: false}", SHARES),
        pod("{securityContext: {runAsUser: 7}, automountServiceAccountToken: false}", SHARES),
        pod("{serviceAccountName: robot}", "SharedRunner False Template has serviceAccountName"),
        pod("{automountServiceAccountToken: true}", "SharedRunner False Template automountServiceAccountToken"),
        pod("{nodeSelector: {disk: ssd}}", "SharedRunner False Template nodeSelector"),
        pod("{tolerations: [{key: a}]}", "SharedRunner False Template tolerations"),
        pod("{priorityClassName: high}", "SharedRunner False Template priorityClassName"),
        pod("{hostAliases: [{ip: 10.0.0.1}]}", "SharedRunner False Template hostAliases"),
        pod("{dnsPolicy: None}", "SharedRunner False Template dnsPolicy"),
        pod("{hostNetwork: true}", "SharedRunner False Template hostNetwork"),
        pod("{enableServiceLinks: null}", "SharedRunner False Template set enableServiceLinks: false"),
        pod("{volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]}", "SharedRunner False Template persistent"),
        pod(
            "{volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: a}}]}}]}",
            "SharedRunner False Template a volume with serviceAccountToken",
        ),
        container("{readinessProbe: {tcpSocket: {port: 0}}, resources: {limits: {cpu: '1', memory: 1Gi}}}", SHARES),
        container("{readinessProbe: {httpGet: {port: 0}}}", "SharedRunner False Template readinessProbe.httpGet"),
        container("{livenessProbe: {grpc: {port: 0}}}", "SharedRunner False Template livenessProbe.grpc"),
        container("{startupProbe: {tcpSocket: {port: 99}}}", "SharedRunner False Template another address"),
        container("{resources: {limits: {a.test/gpu: '1'}}}", "SharedRunner False Template a.test/gpu"),
        container("{resources: {limits: {memory: 2Gi}}}", "SharedRunner False MemoryLimit runner-memory-limit")
            .then()
            .config("config-deployment", "{runner-memory-limit: 8Gi}")
            .condition("SharedRunner Unknown Moving"),
        container("{resources: {limits: {memory: 600Mi}}}", "SharedRunner False MemoryLimit over the 384 MiB").change(
            |fixture| {
                fixture.context.runner_memory.lock().insert(NAMESPACE.into(), (2 << 30, 768 << 20));
            },
        ),
        container("{env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}", SHARES),
        container(
            "{env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}",
            "SharedRunner False Template status.podIP",
        ),
        container("{env: [{name: https_proxy, value: a}]}", "SharedRunner False Environment https_proxy"),
        annotated(
            "autoscaling.knative.dev/class",
            "hpa.autoscaling.knative.dev",
            "SharedRunner False HorizontalPodAutoscaler",
        ),
        decides("a policy hands over", [wasm(1)], SHARES)
            .then()
            .scale(1, 1, 0, &["Delegated True"])
            .condition("SharedRunner False HorizontalPodAutoscaler")
            .lists("Deployment", "app-00001-deployment"),
        decides("its HPA goes", [hpa, wasm(1)], "SharedRunner False HorizontalPodAutoscaler")
            .then()
            .remove("HorizontalPodAutoscaler app-00001")
            .condition("SharedRunner Unknown Moving"),
        annotated("sidecar.istio.io/inject", "true", "SharedRunner False Sidecar sidecar.istio.io/inject"),
        annotated("linkerd.io/inject", "disabled", SHARES),
        annotated("internal.serving.kserve.io/logger", "true", "SharedRunner False Sidecar KServe"),
        decides("a namespace joins a mesh", [wasm(1), namespace(NAMESPACE)], SHARES)
            .then()
            .given([namespace(NAMESPACE).label("istio-injection", "enabled")])
            .condition("SharedRunner False Mesh istio-injection"),
        decides(
            "a template leaves the mesh",
            [namespace(NAMESPACE).label("istio.io/rev", "a"), wasm(1).label("sidecar.istio.io/inject", "false")],
            SHARES,
        ),
    ];
    check_loop("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn network_policy_that_tells_it_from_the_runner_moves_it_at_once() {
    const SELECTS: &str = "SharedRunner False NetworkPolicy team/rules selects only one";
    const PEER: &str = "SharedRunner False NetworkPolicy tells its pods from the runner's";
    let under = |name, policy: Object, expected| {
        let orders = wasm(1).label("app", "orders").label(keys::SERVICE, "app");
        row(name).given([orders, namespace(NAMESPACE).label("tier", "web")]).then().given([policy]).condition(expected)
    };
    let own = |spec, expected| under(spec, policy(spec), expected);
    let other = |from: &'static str, expected| {
        under(from, policy(&format!("{{ingress: [{{from: {from}}}]}}")).set("metadata.namespace", "data"), expected)
    };
    let rows = [
        own("{podSelector: {matchLabels: {app: orders}}, ingress: [{}]}", SELECTS)
            .assigned(1, "null")
            .then()
            .remove("NetworkPolicy rules")
            .condition("SharedRunner Unknown Moving"),
        own("{podSelector: {matchLabels: {app: orders}}, policyTypes: [Egress]}", SELECTS),
        own("{podSelector: {matchExpressions: [{key: app, operator: In, values: [a, orders]}]}}", SELECTS),
        own("{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [orders]}]}}", SELECTS),
        own("{podSelector: {matchLabels: {ebb.dev/runner: 'true'}}, policyTypes: [Egress]}", SELECTS),
        own("{podSelector: {matchLabels: {app: other}}}", SHARES),
        own("{podSelector: {}, policyTypes: [Egress]}", SHARES),
        own(
            "{podSelector: {}}",
            "SharedRunner False NetworkPolicy proxies are not admitted by the NetworkPolicy rules",
        ),
        own(
            "{ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: knative-serving}}}]}]}",
            SHARES,
        ),
        own(
            "{podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: orders}}}]}]}",
            PEER,
        ),
        own("{policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: orders}}}]}]}", PEER),
        other("[{podSelector: {matchLabels: {app: orders}}}]", SHARES),
        other(
            "[{namespaceSelector: {matchLabels: {tier: web}}, podSelector: {matchLabels: {app: orders}}}]",
            "SharedRunner False NetworkPolicy a NetworkPolicy in another namespace",
        ),
        other("[{namespaceSelector: {matchLabels: {tier: db}}, podSelector: {matchLabels: {app: orders}}}]", SHARES),
        other("[{namespaceSelector: {}, podSelector: {matchLabels: {app: orders}}}, {namespaceSelector: {}}]", SHARES),
        under(
            "ebb's policy for a Service",
            policy("{podSelector: {matchLabels: {app: orders}}}")
                .named("app-ebb-proxy-only")
                .label(keys::SERVICE, "app"),
            SHARES,
        )
        .has("NetworkPolicy ebb-runner spec.podSelector.matchLabels", "{ebb.dev/runner: 'true'}"),
    ];
    check_loop("Revision app-00001", rows).await;
}
