//! Clients whose connections are parked between requests.

use tokio::time::{Instant, sleep};

use super::*;
use crate::connection::BUSY_INTERVAL;

/// The proxy itself answers this, so no real socket is involved and the clock can be paused.
const UNROUTED: &str = "GET /<a> HTTP/1.1\r\nhost: other.test\r\n\r\n";
const REFUSAL_END: &str = "lists the URLs\n";

struct PipeClient {
    pipe: DuplexStream,
    client: Arc<client::Client>,
    close: CancellationToken,
    served: tokio::task::JoinHandle<bool>,
}

impl PipeClient {
    fn new(proxy: &Arc<Proxy>, capacity: usize) -> Self {
        let ((pipe, theirs), close) = (tokio::io::duplex(capacity), CancellationToken::new());
        let origin = origin::Origin::new([127, 0, 0, 1].into(), false);
        let client = Arc::new(client::Client::new(proxy, ListenerRole::Public, origin).0);
        let serve = connection::serve(theirs, proxy.descriptors.admit_client(), client.clone(), close.clone());
        Self { pipe, client, close, served: tokio::spawn(async { serve.await.is_ok() }) }
    }

    /// The client is shared by this test, the connection's task and its stream, and by hyper while it has the connection.
    fn is_parked(&self) -> bool {
        Arc::strong_count(&self.client) == 3
    }

    async fn write(&mut self, text: &str) {
        self.pipe.write_all(text.as_bytes()).await.unwrap();
    }

    async fn until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            text.push(timeout(TEST_TIMEOUT, self.pipe.read_u8()).await.expect(&text).expect(&text).into());
        }
        text
    }

    async fn exchange(&mut self) {
        self.write(UNROUTED).await;
        assert!(self.until(REFUSAL_END).await.starts_with("HTTP/1.1 404"));
    }

    /// All that is left, and whether the connection ended without an error.
    async fn rest(mut self) -> (String, bool) {
        let mut text = String::new();
        self.pipe.read_to_string(&mut text).await.unwrap();
        (text, self.served.await.unwrap())
    }
}

/// On a paused clock, this returns once every task waits.
async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

#[tokio::test(start_paused = true)]
async fn connection_is_parked_at_once_unless_it_is_busy() {
    let mut client = PipeClient::new(&Arc::default(), 4096);
    settle().await;
    assert!(client.is_parked());
    for _ in 0..2 {
        client.exchange().await;
        settle().await;
        assert!(client.is_parked());
        for _ in 0..10 {
            client.exchange().await;
            sleep(BUSY_INTERVAL / 2).await;
            assert!(!client.is_parked());
        }
        sleep(2 * BUSY_INTERVAL).await;
        assert!(client.is_parked());
        sleep(BUSY_INTERVAL).await;
    }
}

#[tokio::test(start_paused = true)]
async fn pipelined_requests_are_answered_wherever_their_bytes_pause() {
    let post = "POST / HTTP/1.1\r\nhost: other.test\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let get = UNROUTED.replace("<a>", "");
    let requests = [&get, &get, POST.replace("app", "other").as_str(), "\r\n", post, &get].concat();
    for pause in [Duration::from_millis(1), 3 * BUSY_INTERVAL] {
        for cut in 0..requests.len() {
            let mut client = PipeClient::new(&Arc::default(), 4096);
            client.write(&requests[..cut]).await;
            sleep(pause).await;
            client.write(&requests[cut..]).await;
            for _ in 0..5 {
                assert!(client.until(REFUSAL_END).await.starts_with("HTTP/1.1 404"), "cut at {cut}");
            }
            sleep(3 * BUSY_INTERVAL).await;
            assert!(client.is_parked(), "cut at {cut}");
            client.exchange().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn response_that_the_client_takes_slowly_arrives_whole() {
    let mut client = PipeClient::new(&Arc::default(), UNROUTED.len());
    client.write(UNROUTED).await;
    sleep(3 * BUSY_INTERVAL).await;
    assert!(!client.is_parked());
    client.until(REFUSAL_END).await;
    settle().await;
    assert!(client.is_parked());
}

#[tokio::test]
async fn connection_is_parked_only_after_the_end_of_a_streamed_response_and_of_its_request() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = PipeClient::new(&fixture.proxy, 4096);
    client.write(&POST[..POST.len() - 2]).await;
    let mut app = fixture.accept().await;
    app.until("who").await;
    app.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\npart\r\n").await;
    client.until("part\r\n").await;
    assert!(!client.is_parked());
    client.write("le").await;
    app.until("le").await;
    app.write("0\r\n\r\n").await;
    client.until("0\r\n\r\n").await;
    eventually("it is parked", || client.is_parked()).await;
    client.exchange().await;
}

#[tokio::test(start_paused = true)]
async fn parked_connection_ends_cleanly_but_first_answers_a_request_that_has_come() {
    for (is_draining, has_request) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut client = PipeClient::new(&Arc::default(), 4096);
        client.exchange().await;
        sleep(3 * BUSY_INTERVAL).await;
        client.write(if has_request { UNROUTED } else { "" }).await;
        if is_draining {
            client.close.cancel();
        } else {
            // hyper takes the end of a client's bytes during a request for the client's leaving.
            settle().await;
            client.pipe.shutdown().await.unwrap();
        }
        let (start, (text, is_clean)) = (Instant::now(), client.rest().await);
        assert_eq!((text.ends_with(REFUSAL_END), is_clean, start.elapsed()), (has_request, true, Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn parked_connection_gives_way_when_descriptors_are_short() {
    let proxy = Arc::<Proxy>::default();
    let [mut idle, mut active] = [(); 2].map(|()| PipeClient::new(&proxy, 4096));
    idle.exchange().await;
    settle().await;
    assert!(idle.is_parked() && active.is_parked());
    proxy.descriptors.shortage.notify_waiters();
    let start = Instant::now();
    settle().await;
    active.exchange().await;
    assert_eq!((idle.rest().await, start.elapsed().as_secs()), ((String::new(), true), 2));
    settle().await;
    active.exchange().await;
}

#[tokio::test(start_paused = true)]
async fn http2_may_begin_in_pieces_but_not_after_http1() {
    let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    for cut in 0..preface.len() {
        let mut client = PipeClient::new(&Arc::default(), 4096);
        client.write(&preface[..cut]).await;
        sleep(3 * BUSY_INTERVAL).await;
        client.write(&preface[cut..]).await;
        // The acknowledgement of the client's SETTINGS.
        client.until("\0\0\0\x04\x01\0\0\0\0").await;
    }
    let mut client = PipeClient::new(&Arc::default(), 4096);
    client.exchange().await;
    settle().await;
    client.write(preface).await;
    assert_eq!(client.rest().await, (String::new(), false));
}

#[tokio::test]
async fn client_that_reads_late_gets_every_pipelined_response() {
    const REQUESTS: usize = 2000;
    let fixture = Fixture::new(json!({})).await;
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut client = RawConnection(socket.connect(fixture.public).await.unwrap());
    client.write(&"GET / HTTP/1.1\r\nhost: b\r\n\r\n".repeat(REQUESTS)).await;
    client.write("GET / HTTP/1.0\r\nhost: b\r\n\r\n").await;
    assert_eq!(client.rest().await.0.matches(REFUSAL_END).count(), REQUESTS + 1);
}
