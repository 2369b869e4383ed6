//! Which tokens a set of keys accepts.

use serde_json::{Value, json};

use super::{AUDIENCE, ISSUER, Signer, claims, encode, keys};
use crate::{Error, token::Token};

fn verify(token: &str, jwks: &[Value]) -> Result<String, Error> {
    Ok(Token::parse(token)?.verify(&keys(jwks), ISSUER, AUDIENCE)?.subject)
}

#[test]
fn each_claim_is_checked() {
    let (signer, now) = (Signer::new("a"), jsonwebtoken::get_current_timestamp());
    let bad = |name: &str| Some(Error::Claim(name.into()));
    for (name, value, refusal) in [
        ("exp", json!(now + 600), None),
        ("exp", json!(now - 600), Some(Error::Expired)),
        ("exp", json!(null), bad("exp")),
        ("nbf", json!(now), None),
        ("nbf", json!(now + 600), Some(Error::NotYetValid)),
        ("iss", json!(format!("{ISSUER}/")), Some(Error::Issuer)),
        ("iss", json!(null), bad("iss")),
        ("aud", json!(["other", AUDIENCE]), None),
        ("aud", json!("other"), Some(Error::Audience)),
        ("aud", json!([]), Some(Error::Audience)),
        ("aud", json!(null), bad("aud")),
        ("sub", json!(null), bad("sub")),
        ("sub", json!(""), bad("sub")),
        ("sub", json!("alice "), bad("sub")),
        ("sub", json!("alice\r\nx: y"), bad("sub")),
        ("note", json!("x".repeat(16 << 10)), Some(Error::TooLarge(16 << 10))),
    ] {
        let mut claims = claims(ISSUER);
        claims[name] = value.clone();
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let token = signer.sign(&json!({"alg": "ES256", "kid": "a"}), &claims);
        assert_eq!(verify(&token, &[signer.jwk()]), refusal.map_or(Ok("alice".into()), Err), "{name}: {value:.40}");
    }
}

#[test]
fn only_a_signature_by_a_published_public_key_counts() {
    let (signer, other) = (Signer::new("a"), Signer::new("b"));
    let published = [json!({"kty": "new"}), json!(7), other.jwk(), signer.jwk()];
    let with = |signer: &Signer, header| verify(&signer.sign(&header, &claims(ISSUER)), &published).err();
    assert_eq!(with(&signer, json!({"alg": "ES256", "kid": "a"})), None);
    assert_eq!(with(&signer, json!({"alg": "ES256"})), None);
    assert_eq!(with(&other, json!({"alg": "ES256", "kid": "a"})), Some(Error::Signature));
    assert_eq!(with(&signer, json!({"alg": "RS256", "kid": "a"})), Some(Error::UnknownKey));
    assert_eq!(with(&signer, json!({"alg": "ES256", "crit": ["new"], "new": 1})), Some(Error::Malformed));
    let stranger = Signer::new("c");
    assert_eq!(with(&stranger, json!({"alg": "ES256", "jwk": stranger.jwk()})), Some(Error::UnknownKey));

    let unsigned = |algorithm| format!("{}.{}", encode(json!({"alg": algorithm}).to_string()), encode("{}"));
    assert_eq!(verify(&format!("{}.", unsigned("none")), &published), Err(Error::Malformed));
    let mac = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"k"), unsigned("HS256").as_bytes());
    let shared = [json!({"kty": "oct", "k": encode("k")})];
    assert_eq!(verify(&format!("{}.{}", unsigned("HS256"), encode(mac)), &shared), Err(Error::Algorithm));

    for (field, value) in [("use", "enc"), ("alg", "ES384")] {
        let mut key = signer.jwk();
        key[field] = value.into();
        assert_eq!(verify(&signer.token(ISSUER), &[key]), Err(Error::UnknownKey), "{field}");
    }
}

/// PyJWT signed the samples. Their key ids name the type and size of the key.
#[test]
fn tokens_of_another_library_verify_unless_altered_or_weak() {
    let samples: Value = serde_json::from_str(include_str!("samples.json")).unwrap();
    let (jwks, tokens) = (samples["keys"].as_array().unwrap(), samples["tokens"].as_object().unwrap());
    assert_eq!(tokens.len(), 9);
    for (algorithm, token) in tokens {
        let token = token.as_str().unwrap();
        assert_eq!(verify(token, jwks).as_deref(), Ok("bob"), "{algorithm}");
        let altered = token.replace(token.split('.').nth(1).unwrap(), &encode(claims(ISSUER).to_string()));
        assert_eq!(verify(&altered, jwks), Err(Error::Signature), "{algorithm}");
    }
    assert_eq!(verify(samples["weak"].as_str().unwrap(), jwks), Err(Error::Signature));
}
