//! Names, labels and annotations, on a Service and on what it makes.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, environment, eventually, items, text};

const CREATOR: &str = "serving.knative.dev/creator";
const LAST_MODIFIER: &str = "serving.knative.dev/lastModifier";

#[e2e]
fn labels_and_annotations_flow_to_the_children() {
    let test = Test::start();
    let plain = App::named("app").annotation("example.com/inner", "yes");
    test.deploy(&plain.clone().label("team", "blue").service_annotation("example.com/outer", "yes"));
    let marks = |object: &Value| {
        let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
        json!([labels["team"], annotations["example.com/outer"], annotations["example.com/inner"]])
    };
    let outer = ["configuration", "rt", "kingress", "svc"].map(|kind| test.object(kind, "app"));
    for object in &outer {
        assert_eq!(marks(&object.get()), json!(["blue", "yes", null]));
    }
    for object in [test.object("revision", "app-00001").get(), test.until_service_pods("app", 1).remove(0)] {
        assert_eq!(marks(&object), json!([null, null, "yes"]));
    }

    let mark_as_other = |value: &str| {
        let core = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "app", "annotations": {"other": value}}});
        test.kubectl("apply --server-side --field-manager=other").manifest(core).run()
    };
    mark_as_other("first");
    test.apply(plain);
    let [ours @ .., core] = &outer;
    for object in ours {
        object.until("has lost them", |object| marks(object) == json!([null, null, null]));
    }
    assert_eq!(marks(&core.get()), json!(["blue", "yes", null]), "the core Service keeps them, as in Knative");
    mark_as_other("no conflict");
}

#[e2e(needs = [Rbac])]
fn authors_are_recorded_and_cannot_be_forged() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0").service_annotation(CREATOR, "forged");
    let authors_after = |user: &str, app: &App| {
        let service = test.kubectl(&format!("apply --as={user} --as-group=system:masters")).manifest(app).json();
        test.object("ksvc", "app").until_ready();
        [CREATOR, LAST_MODIFIER].map(|key| text(&service["metadata"]["annotations"][key]).to_owned())
    };
    assert_eq!(authors_after("first", &app), ["first", "first"]);
    assert_eq!(authors_after("labeller", &app.clone().service_annotation(LAST_MODIFIER, "forged")), ["first", "first"]);
    assert_eq!(authors_after("second", &app.env("GENERATION", "2")), ["first", "second"]);
    let creators = ["app-00001", "app-00002"]
        .map(|name| test.object("revision", name).get()["metadata"]["annotations"][CREATOR].take());
    assert_eq!(creators, ["first", "second"]);
}

#[e2e]
fn generated_name_of_the_greatest_length_is_served() {
    let test = Test::start();
    let container = json!({"name": "c".repeat(63), "image": environment::app_image()});
    let app = App::named("").traffic(json!([{"latestRevision": true, "percent": 100, "tag": "now"}]));
    let mut manifest: Value = app.spec("containers", json!([container])).to_string().parse().expect("JSON");
    manifest["metadata"] = json!({"generateName": "a".repeat(58)});
    let created = test.kubectl("create").manifest(manifest).json();
    let name = text(&created["metadata"]["name"]);
    assert_eq!(name.len(), 63);

    let status = &test.object("ksvc", name).until_ready()["status"];
    for url in [&status["url"], &status["traffic"][0]["url"]] {
        assert_eq!(HttpClient::at(text(url)).revision(), status["latestReadyRevisionName"]);
    }
    assert_eq!(items(&test.kubectl("get images").json()["items"]).len(), 1);
}

#[e2e]
fn image_hint_names_the_digest_and_goes_with_its_revision() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0").spec("serviceAccountName", "default"));
    let hint = test.object("image", "app-00001-cache-user-container");
    let first = hint.until("exists", |_| true);
    assert_eq!(first["spec"], json!({"image": environment::pinned_app_image(), "serviceAccountName": "default"}));

    hint.kubectl("delete --wait=false").run();
    hint.until("is back", |hint| hint["metadata"]["uid"] != first["metadata"]["uid"]);
    test.kubectl("delete ksvc app").run();
    hint.until_gone();
}

#[e2e]
fn applying_from_git_again_finds_no_drift() {
    let test = Test::start();
    let resources = json!({"requests": {"cpu": 0.01}, "limits": {"cpu": 1}});
    let mount = json!({"name": "files", "mountPath": "/files", "readOnly": false});
    let app = App::named("app")
        .service_annotation(CREATOR, "someone on another cluster")
        .revision_name("app-blue")
        .container("resources", resources.clone())
        .container("volumeMounts", json!([mount]))
        .spec("volumes", json!([{"name": "files", "configMap": {"name": "none", "optional": true}}]))
        .traffic(json!([{"revisionName": "app-blue", "percent": 100}, {"latestRevision": true, "tag": "next"}]));
    let apply = || test.kubectl("apply --server-side --force-conflicts --field-manager=git").manifest(&app).json();
    apply();
    let settled = test.object("ksvc", "app").until_ready();

    let container = &settled["spec"]["template"]["spec"]["containers"][0];
    assert_eq!([&container["resources"], &container["volumeMounts"][0]], [&resources, &mount]);
    assert_eq!(test.until_service_pods("app", 1)[0]["spec"]["containers"][0]["volumeMounts"][0]["readOnly"], true);
    // The status may still change under a diff, which then shows it.
    for diff in ["diff", "diff --server-side --force-conflicts --field-manager=git"] {
        eventually("kubectl diff finds nothing", || test.kubectl(diff).manifest(&app).try_run());
    }
    let again = apply();
    assert_eq!([&again["spec"], &again["metadata"]["generation"]], [&settled["spec"], &json!(1)]);
}
