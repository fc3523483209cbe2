//! Callers that misbehave.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use base64::Engine;
use pintle_sandbox::{Port, Replica, Result, Sandbox};
use pintle_value::json;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{AUTHORITY, SECRETS, SERVICE, allows, metric, review};

type Stream = StreamOwned<ClientConnection, TcpStream>;

/// The handshake, which comes with the first write, succeeds only if `authority` vouches for `host`.
pub(super) fn connect(port: &Port, host: &'static str, authority: &[u8]) -> Result<Stream> {
    connect_as(port, host, authority, None)
}

pub(super) fn connect_as(
    port: &Port,
    host: &'static str,
    authority: &[u8],
    identity: Option<(CertificateDer<'static>, PrivateKeyDer<'static>)>,
) -> Result<Stream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let config = match identity {
        Some((certificate, key)) => builder.with_client_auth_cert(vec![certificate], key).unwrap(),
        None => builder.with_no_client_auth(),
    };
    let connection = ClientConnection::new(Arc::new(config), host.try_into().unwrap()).unwrap();
    Ok(StreamOwned::new(connection, TcpStream::connect(port.address())?))
}

/// The certificates in one of Pintle's Secrets, once it is there.
pub(super) fn certificates(sandbox: &Sandbox, secret: &str) -> Result<Vec<u8>> {
    let secret = sandbox.wait_for(&format!("{SECRETS}/{secret}"), |_| true)?;
    Ok(base64::prelude::BASE64_STANDARD
        .decode(secret["data"]["tls.crt"].text())
        .unwrap())
}

/// Sends the head of a POST that announces `length` bytes, checking the certificate as the API server would.
fn begin(sandbox: &Sandbox, replica: &Replica, length: usize) -> Result<Stream> {
    let mut stream = connect(replica.webhook_port(), SERVICE, &certificates(sandbox, AUTHORITY)?)?;
    write!(
        stream,
        "POST /validate/fail HTTP/1.1\r\nHost: pintle\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )?;
    stream.flush()?;
    Ok(stream)
}

pub(super) fn finish(mut stream: Stream) -> (u16, String) {
    let mut response = String::new();
    _ = stream.read_to_string(&mut response);
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

pub(super) fn malformed_reviews_get_well_formed_errors(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let post = |path, body: &str| replica.request(sandbox, path, Some(body));
    let mut cut_short = begin(sandbox, replica, 100)?;
    cut_short.conn.send_close_notify();
    cut_short.flush()?;
    for ((status, body), expected_status, cause) in [
        (
            post("/validate/fail", r#"{"request": {"uid": "#)?,
            400,
            "unexpected end of JSON at line 1 column 21",
        ),
        (
            post("/validate/fail", &"[".repeat(100_000))?,
            400,
            "recursion limit exceeded",
        ),
        (post("/validate/fail", "{}")?, 400, "request.operation is missing"),
        (post("/elsewhere", &review("fine"))?, 404, "no webhook has this path"),
        (finish(cut_short), 400, "the request was cut short"),
        (
            finish(begin(sandbox, replica, (8 << 20) + 1)?),
            413,
            "larger than the limit of 8 MiB",
        ),
    ] {
        let review = json::parse(&body).unwrap();
        assert_eq!(
            (status, review.kind(), review["response"]["allowed"].as_bool()),
            (expected_status, "AdmissionReview", Some(false))
        );
        assert!(review["response"]["status"]["message"].text().contains(cause), "{body}");
    }
    assert!(allows(sandbox, replica, "fine")?);
    Ok(())
}

pub(super) fn stalled_clients_keep_nobody_out(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let no_body = begin(sandbox, replica, 8 << 20)?;
    let silent: Vec<_> = (0..300)
        .map(|_| TcpStream::connect(replica.webhook_port().address()))
        .collect::<Result<_, _>>()?;
    let mut fresh = begin(sandbox, replica, review("banned").len())?;
    let body = review("banned");
    fresh.write_all(body.as_bytes())?;
    assert!(finish(fresh).1.contains("not this one"));
    for mut connection in silent {
        assert_eq!(
            connection.read(&mut [0]).unwrap_or_default(),
            0,
            "a silent connection is closed"
        );
    }
    assert_eq!(finish(no_body).0, 408);
    Ok(())
}

pub(super) fn overload_is_shed(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let most_of_a_body = vec![b' '; 7 << 20];
    let mut unfinished = Vec::new();
    sandbox.wait("a request to be shed", || {
        let mut stream = begin(sandbox, replica, 8 << 20)?;
        _ = stream.write_all(&most_of_a_body);
        unfinished.push(stream);
        Ok(metric(sandbox, replica, "kyverno_breaker_drops_total", &["admission requests"])? > 0.0)
    })?;
    drop(unfinished);
    sandbox.wait("room for a review", || {
        Ok(replica.request(sandbox, "/validate/fail", Some(&review("fine")))?.0 == 200)
    })?;
    assert!(!allows(sandbox, replica, "banned")?);
    Ok(())
}
