//! Request targets with bytes that the crate `http` refuses.

use bytes::Bytes;
use http::{Request, Response};

use super::*;

fn repeat(request: Request<Bytes>) -> Response<http2::Content> {
    Response::new(http2::content([b"[[", request.uri().to_string().as_bytes(), b" ", request.body(), b"]]\n"].concat()))
}

#[tokio::test]
async fn refused_bytes_are_encoded_and_all_others_stay() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send("").await;
    let test = async {
        for (sent, seen) in [
            (&br#"/?ids=["a","b"]"#[..], "/?ids=[%22a%22,%22b%22]"),
            (b"/?filter=size>3&b=<", "/?filter=size%3E3&b=%3C"),
            (b"/a`b<>\"{}?c`d", "/a%60b%3C%3E\"{}?c`d"),
            (b"/caf\xe9?q=\xff", "/caf%E9?q=%FF"),
            (b"http://app.test/?a>b", "/?a%3Eb"),
            (b"/%22?caf\xc3\xa9", "/%22?caf\u{c3}\u{a9}"),
        ] {
            let request = [b"GET ", sent, b" HTTP/1.1\r\nhost: app.test\r\nif-match: \"<>\"\r\n\r\n"].concat();
            client.0.write_all(&request).await.unwrap();
            let answer = client.until("]]\n").await;
            assert!(answer.ends_with(&format!("[[{seen} ]]\n")), "{answer}");
        }
    };
    fixture.with_app(repeat, test).await;
}

/// Each body looks like a request that needs encoding. The bytes come in pieces of any size, and often ahead of the
/// answers.
#[tokio::test]
async fn no_byte_of_a_body_is_ever_changed() {
    const BODY: &str = "GET /?a=\"<b>\" HTTP/1.1\r\nhost: app.test\r\n\r\nGET /` HTTP/1.1\r\n\r\n";
    let fixture = Fixture::new(json!({})).await;
    let test = async {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut client, _) = fixture.serve_pipe(1 << 16, CancellationToken::new());
            for _ in 0..4 {
                let (mut requests, mut expected) = (String::new(), Vec::new());
                for position in 0..random.usize(1..4) {
                    let (sent, seen) = if position == 0 { ("/?a>b", "/?a%3Eb") } else { ("/", "/") };
                    let (framing, body) = match random.u8(..3) {
                        0 => ("\r\n".into(), ""),
                        1 => (format!("content-length: {}\r\n\r\n{BODY}", BODY.len()), BODY),
                        _ => {
                            (format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{BODY}\r\n0\r\n\r\n", BODY.len()), BODY)
                        }
                    };
                    requests += &format!("PUT {sent} HTTP/1.1\r\nhost: app.test\r\n{framing}");
                    expected.push(format!("[[{seen} {body}]]\n"));
                }
                let mut unsent = requests.as_bytes();
                while !unsent.is_empty() {
                    // Some pieces end just where a body begins.
                    let head_end = unsent.windows(4).position(|four| four == b"\r\n\r\n").map(|index| index + 4);
                    let length = head_end.filter(|_| random.bool()).unwrap_or(random.usize(1..=unsent.len()));
                    client.write_all(unsent.split_off(..length).unwrap()).await.unwrap();
                    for _ in 0..random.u8(..8) {
                        tokio::task::yield_now().await;
                    }
                }
                for expected in expected {
                    let mut answer = String::new();
                    while !answer.ends_with("]]\n") {
                        answer.push(client.read_u8().await.expect(&answer).into());
                    }
                    assert!(answer.ends_with(&expected), "seed {seed}: {answer}");
                }
            }
        }
    };
    fixture.with_app(repeat, test).await;
}

#[tokio::test]
async fn no_byte_of_a_tunnel_is_changed() {
    let fixture = Fixture::new(json!({})).await;
    let mut client =
        fixture.send("GET /?a>b HTTP/1.1\r\nhost: app.test\r\nconnection: upgrade\r\nupgrade: raw\r\n\r\n").await;
    let mut app = fixture.accept().await;
    assert!(app.head().await.starts_with("GET /?a%3Eb "));
    app.write("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: raw\r\n\r\n").await;
    client.head().await;
    client.write("GET /?a>b HTTP/1.1\r\n\r\n").await;
    assert_eq!(app.head().await, "GET /?a>b HTTP/1.1\r\n\r\n");
}
