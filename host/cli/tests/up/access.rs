//! Services that restrict their callers.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::harness::{Home, assert_has, eventually, guest};

/// An OIDC provider on loopback.
struct Provider {
    url: String,
    key: Ed25519KeyPair,
}

impl Provider {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("a key");
        // One answer serves as both the discovery document and the key set.
        let public = json!({"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": BASE64.encode(key.public_key())});
        let document = json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "keys": [public]});
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                write!(stream, "HTTP/1.0 200 OK\r\n\r\n{document}").expect("a client");
            }
        });
        Self { url, key }
    }

    fn token(&self, audience: &str) -> String {
        let claims = json!({"iss": self.url, "aud": audience, "sub": "alice", "exp": u32::MAX});
        let message =
            [json!({"alg": "EdDSA", "kid": "one"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{message}.{}", BASE64.encode(self.key.sign(message.as_bytes())))
    }
}

fn annotated(annotations: Value) -> Value {
    let mut app = guest("app");
    app["metadata"]["annotations"] = annotations;
    app
}

#[test]
fn a_token_is_required_on_every_host_and_its_subject_reaches_the_app() {
    let (home, provider) = (Home::new(), Provider::start());
    let up = home.up(&[]);
    let mut app = annotated(json!({"ebb.dev/jwt-issuer": provider.url, "ebb.dev/jwt-audience": "app"}));
    app["spec"]["traffic"] = json!([{"latestRevision": true, "percent": 100, "tag": "next"}]);
    let mapping = json!({
        "apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping", "metadata": {"name": "shop.localhost"},
        "spec": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"}},
    });
    home.apply(format!("{app}\n---\n{mapping}"));
    let ask = |host: &str, audience: Option<&str>| {
        let login = audience.map(|audience| format!("authorization: Bearer {}\r\n", provider.token(audience)));
        let headers = format!("host: {host}\r\nebb-subject: forged\r\n{}", login.unwrap_or_default());
        up.http.send(&format!("GET /header/ebb-subject HTTP/1.0\r\n{headers}\r\n")).unwrap()
    };
    let (status, cause) = ask("app.default.localhost", Some("app"));
    assert_eq!(status, 503);
    assert_has(&cause, "allowed-lookup-addresses");

    let metadata = json!({"namespace": "knative-serving", "name": "config-network"});
    let data = json!({"allowed-lookup-addresses": "127.0.0.1"});
    home.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    for host in ["app.default.localhost", "next-app.default.localhost", "shop.localhost"] {
        eventually("the token is accepted", || (ask(host, Some("app")) == (200, "alice".into())).then_some(()));
        assert_eq!([None, Some("other")].map(|audience| ask(host, audience).0), [401, 401], "{host}");
    }

    home.apply(guest("app"));
    eventually("it is open", || (ask("app.default.localhost", None) == (200, String::new())).then_some(()));
}

#[test]
fn allow_callers_is_refused() {
    let home = Home::new();
    let _up = home.up(&[]);
    let restricted = home.save(annotated(json!({"ebb.dev/allow-callers": "default"})));
    assert_has(&home.error_output(&["apply", "-f", restricted]), "under `ebb up` all callers have one address");
}
