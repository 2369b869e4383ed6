use super::harness::{App, P3, assert_answer, compile};

/// A handler that runs `body` and gives no response. So "gave no response" means that `body` ran to its end.
async fn handler(definitions: &str, body: &str) -> App {
    let text = format!(
        r#"(component
            (import "wasi:http/types@0.2.0" (instance $types
                (export "incoming-request" (type (sub resource)))
                (export "response-outparam" (type (sub resource)))))
            (alias export $types "incoming-request" (type $request))
            (alias export $types "response-outparam" (type $reply))
            (core module $code {definitions} (func (export "handle") (param i32 i32) {body}))
            (core instance $code (instantiate $code))
            (func $handle (param "request" (own $request)) (param "response-out" (own $reply))
                (canon lift (core func $code "handle")))
            (instance $handler (export "handle" (func $handle)))
            (export "wasi:http/incoming-handler@0.2.0" (instance $handler)))"#
    );
    let component = compile(&text, wat::parse_str(&text).unwrap()).await;
    App::of(&component, |config| config.settings.memory_bytes = 8 << 20).await
}

const LIST: &str = "(type $bytes (array (mut i8))) (type $node (struct (field (ref $bytes)) (field (ref null $node))))";

/// Allocates 32 MiB in nodes, each of which points to `next`.
fn allocate(next: &str) -> String {
    format!(
        "(local $head (ref null $node)) (local $count i32)
        (loop $again
            (local.set $head (struct.new $node (array.new_default $bytes (i32.const 65536)) {next}))
            (local.set $count (i32.add (local.get $count) (i32.const 1)))
            (br_if $again (i32.lt_u (local.get $count) (i32.const 512))))
        (if (i32.ne (array.len (struct.get $node 0 (local.get $head))) (i32.const 65536)) (then unreachable))"
    )
}

#[tokio::test]
async fn garbage_is_collected_and_live_objects_count_against_the_limit() {
    assert_answer(handler(LIST, &allocate("(ref.null $node)")).await.call("/").await, 500, "gave no response");
    assert_answer(handler(LIST, &allocate("(local.get $head)")).await.call("/").await, 500, "out of memory");
}

#[tokio::test]
async fn an_exception_is_caught_or_fails_its_request() {
    let thrower = "(tag $failure (param i32)) (func $fail (throw $failure (i32.const 7)))";
    let catcher = "(block $caught (result i32) (try_table (catch $failure $caught) (call $fail)) unreachable)
        (if (i32.ne (i32.const 7)) (then unreachable))";
    assert_answer(handler(thrower, catcher).await.call("/").await, 500, "gave no response");
    assert_answer(handler(thrower, "(call $fail)").await.call("/").await, 500, "exception");
}

#[tokio::test]
async fn the_configuration_is_the_environment() {
    let app = App::start(P3, |_| {}).await;
    assert_eq!(app.call("/config/TARGET").await, (200, "world".into()));
    assert_answer(app.call("/config/PATH").await, 409, "no such key");
    assert_eq!(app.call("/config").await, (200, r#"[("TARGET", "world")]"#.into()));
}

#[tokio::test]
async fn a_handler_of_wasi_0_3_sees_the_origin_and_may_answer_with_an_error() {
    let app = App::start(P3, |_| {}).await;
    assert_answer(app.call("/origin").await, 200, r#"Http) Some("app.example")"#);
    assert_answer(app.call("/relay/localhost/").await, 500, "answered with the error HttpRequestDenied");
}
