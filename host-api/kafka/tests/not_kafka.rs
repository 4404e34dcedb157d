//! Addresses at which something other than Kafka listens, or nothing does.

use kastellan_kafka::Kafka;
use kastellan_model::{Cluster, ClusterError, Scope};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

/// A server that gives each caller these bytes, and then holds the line.
async fn answering(reply: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 512]).await;
            let _ = stream.write_all(reply).await;
            held.push(stream);
        }
    });
    address
}

async fn failure(bootstrap: &str) -> String {
    let kafka = Kafka::new(bootstrap, None).unwrap();
    let ledger = kafka.ledger();
    let (metadata, ledger) = tokio::join!(kafka.metadata(Scope::All), ledger.read());
    match (metadata, ledger) {
        (Err(ClusterError::Unreachable(message)), Err(ClusterError::Unreachable(_))) => message,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_closed_port_is_named() {
    let bound_but_not_listening = TcpSocket::new_v4().unwrap();
    bound_but_not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = bound_but_not_listening.local_addr().unwrap().to_string();
    assert_eq!(
        failure(&address).await,
        format!("cannot reach Kafka at {address}: {address} refused the connection")
    );
}

#[tokio::test]
async fn many_silent_servers_give_one_short_error() {
    let mut addresses = Vec::new();
    for _ in 0..12 {
        addresses.push(answering(b"").await);
    }
    let message = failure(&addresses.join(",")).await;
    assert!(message.matches("did not answer").count() == 3 && message.ends_with("and 9 more"), "{message}");
}

#[tokio::test]
async fn another_protocol_is_an_error_and_no_crash() {
    let well_framed_garbage = b"\0\0\0\x0c\0\0\0\x01\0\0\xff\xff\xff\xff\x0f\x7f";
    for reply in [&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], b"\xff\xff\xff\xff", well_framed_garbage] {
        let message = failure(&answering(reply).await).await;
        assert!(message.ends_with("answered, but not in Kafka's protocol"), "{message}");
    }
}
