use http_body_util::{BodyExt, Empty};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::harness::{App, GUESTS, P2, P3, assert_answer, listen};

#[tokio::test]
async fn both_versions_get_bodies_variables_files_and_a_log() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a"), "content").unwrap();
    for guest in GUESTS {
        let app = App::start(guest, |config| config.mounts = vec![(folder.path().into(), "/m".into())]).await;
        let body = "x".repeat(3 << 20);
        assert!(app.try_send("/echo", &body).await.unwrap() == (200, body));
        assert_answer(app.call("/env/TARGET").await, 200, "world");
        assert_answer(app.call("/read/m/a").await, 200, "content");
        assert_answer(app.call("/begin/sleep/1").await, 200, "begundone");
        app.until_logged("began /echo\n").await;
    }
}

#[tokio::test]
async fn a_trap_gives_500_or_aborts_the_body() {
    for guest in GUESTS {
        let app = App::start(guest, |_| {}).await;
        app.try_send("/begin/crash", "").await.unwrap_err();
        app.until_logged("asked to crash").await;
        app.until_logged("ebb: the component failed").await;
        assert_answer(app.call("/crash").await, 500, "the component failed");
    }
}

#[tokio::test]
async fn the_timeout_gives_504_or_aborts_the_body() {
    for guest in GUESTS {
        let app = App::start(guest, |config| config.settings.timeout_seconds = 1).await;
        let (spin, sleep, begun) =
            tokio::join!(app.call("/spin"), app.call("/sleep/900000"), app.try_send("/begin/sleep/900000", ""));
        assert_eq!((spin.0, sleep.0), (504, 504));
        // On a busy machine the time can run out before the response begins.
        assert!(!begun.is_ok_and(|(status, _)| status == 200));
    }
}

#[tokio::test]
async fn the_timeout_ends_a_body_that_is_passed_on() {
    let (listener, address) = listen().await;
    let app = App::start(P3, |config| {
        config.settings.timeout_seconds = 3;
        config.settings.allowed_hosts = address.to_string().parse().unwrap();
    })
    .await;
    let server = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n").await.unwrap();
        stream.read_to_end(&mut Vec::new()).await.unwrap();
    };
    let client = async {
        let response = app.request(&format!("/relay/{address}/"), Empty::new()).await.unwrap();
        assert_eq!(response.status(), 200);
        response.collect().await.unwrap_err();
    };
    tokio::join!(server, client);
    app.until_logged("ran past its timeout").await;
}

#[tokio::test]
async fn what_the_runner_holds_for_a_component_counts_against_its_limit() {
    for guest in GUESTS {
        let app = App::start(guest, |config| config.settings.memory_bytes = 8 << 20).await;
        assert_answer(app.call("/leak").await, 500, "limit is 8 MiB");
        assert_answer(app.call("/leak-headers").await, 500, "limit is 8 MiB");
        app.try_send("/begin/leak-headers", "").await.unwrap_err();
        assert_answer(app.call("/").await, 200, "done");
    }
    let app = App::start(P2, |config| config.settings.memory_bytes = 8 << 20).await;
    assert_answer(app.call("/leak-trailers").await, 500, "limit is 8 MiB");
    // Each has half a MiB, and two MiB are free.
    assert!((4..=20).contains(&app.count_logged("leaked trailers")));
    assert_answer(App::start(P3, |_| {}).await.call("/leak-streams").await, 500, "resource table has no free keys");
}
