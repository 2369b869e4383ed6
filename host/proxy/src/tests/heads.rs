//! Large heads, in each protocol and direction.

use bytes::Bytes;
use http::{HeaderMap, Request, Response};

use super::*;

fn fields(count: usize, length: usize) -> HeaderMap {
    (0..count).map(|index| (format!("x-f{index}").parse().unwrap(), "v".repeat(length).parse().unwrap())).collect()
}

fn written(fields: &HeaderMap) -> String {
    fields.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())).collect()
}

fn mirror(request: Request<Bytes>) -> Response<http2::Content> {
    let mut response = Response::new(http2::content(""));
    let own = request.headers().iter().filter(|(name, _)| !name.as_str().starts_with("x-forwarded"));
    let own = own.filter(|(name, _)| name.as_str().starts_with("x-f"));
    response.headers_mut().extend(own.map(|(name, value)| (name.clone(), value.clone())));
    response
}

#[tokio::test]
async fn many_headers_and_a_megabyte_of_them_pass_both_ways() {
    for spec in [json!({}), http2::spec(json!({}))] {
        let fixture = Fixture::new(spec).await;
        let test = async {
            for fields in [fields(110, 40), fields(1990, 4), fields(10, 100_000)] {
                let mut request = http2::get();
                request.headers_mut().clone_from(&fields);
                let response = http2::connect(fixture.public).await.send_request(request).await.unwrap();
                assert!(fields.iter().all(|(name, value)| response.headers().get(name) == Some(value)));

                let request = format!("GET / HTTP/1.0\r\nhost: app.test\r\n{}\r\n", written(&fields));
                assert!(fixture.send(&request).await.rest().await.0.contains(&written(&fields)));
            }
        };
        fixture.with_app(mirror, test).await;
    }
}

#[tokio::test]
async fn request_past_a_limit_is_told_which_however_far_past_it_is() {
    let fixture = Fixture::new(json!({})).await;
    let with = |fields| format!("GET / HTTP/1.0\r\nhost: app.test\r\n{}\r\n", written(&fields));
    for (request, status, cause) in [
        (with(fields(2001, 1)), "431", "2000 headers"),
        (with(fields(9000, 1)), "431", "2000 headers"),
        (with(fields(11, 100_000)), "431", "1024 KiB"),
        (with(fields(90, 100_000)), "431", "1024 KiB"),
        (format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(70_000)), "414", "65,534 bytes"),
        ("GET /a b HTTP/1.1\r\n\r\n".into(), "400", "not valid HTTP"),
    ] {
        let (answer, _) = fixture.send(&request).await.rest().await;
        assert!(answer[9..].starts_with(status) && answer.contains(cause), "{answer}");
    }
    let mut request = http2::get();
    *request.headers_mut() = fields(11, 100_000);
    let (status, text) = http2::text(http2::connect(fixture.public).await.send_request(request).await.unwrap()).await;
    assert!(status == 431 && text.contains("1024 KiB"), "{status} {text}");
}

#[tokio::test]
async fn response_past_a_limit_is_a_502_that_says_which() {
    let many: fn(_) -> _ = |_| with_fields(fields(4001, 1));
    let large: fn(_) -> _ = |_| with_fields(fields(22, 100_000));
    for (spec, app, cause) in
        [(json!({}), many, "4000 headers"), (json!({}), large, "2048 KiB"), (http2::spec(json!({})), large, "2048 KiB")]
    {
        let fixture = Fixture::new(spec).await;
        let response = fixture.with_app(app, http2::connect(fixture.public).await.send_request(http2::get())).await;
        let (status, text) = http2::text(response.unwrap()).await;
        assert!(status == 502 && text.contains(cause), "{status} {text}");
    }
}

fn with_fields(fields: HeaderMap) -> Response<http2::Content> {
    let mut response = Response::new(http2::content(""));
    *response.headers_mut() = fields;
    response
}

#[tokio::test]
async fn early_hints_do_not_disturb_the_response() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(&format!("HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\n\r\n{OK}")).await;
    assert!(client.until("done").await.starts_with("HTTP/1.1 200"));
}
