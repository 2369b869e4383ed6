//! What a caller may say about the request that it passes on.

use super::*;

#[tokio::test]
async fn only_a_caller_in_the_cluster_may_name_the_original_host_and_scheme() {
    let request = "GET / HTTP/1.1\r\nhost: app.test\r\nx-forwarded-host: www.example.org\r\nx-forwarded-proto: https\r\n\
                   x-forwarded-for: 6.6.6.6\r\nx_forwarded_host: evil.test\r\n\r\n";
    let fixture = Fixture::new(json!({})).await;
    let _inside = RawConnection::open(fixture.internal, request).await;
    let mut app = fixture.accept().await;
    let seen = app.head().await;
    for kept in
        ["x-forwarded-host: www.example.org\r", "x-forwarded-proto: https\r", "host=www.example.org;proto=https"]
    {
        assert!(seen.contains(kept), "{kept:?} is missing from {seen}");
    }
    assert!(!seen.contains("6.6.6.6") && !seen.contains("evil"), "{seen}");

    let _outside = fixture.send(request).await;
    let seen = fixture.accept().await.head().await;
    assert!(["example.org", "https", "6.6.6.6", "evil"].iter().all(|forged| !seen.contains(forged)), "{seen}");
}
