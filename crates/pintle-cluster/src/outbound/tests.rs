use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::*;

/// A server on loopback that redirects `/to?URL`, and otherwise echoes the call. Gives its origin.
async fn echo() -> String {
    async fn answer(request: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let token = head.headers.get("authorization").map(|value| value.to_str().unwrap());
        let body = json::parse(body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        let response = match head.uri.query() {
            Some(target) => http::Response::builder().status(307).header("location", target),
            None => http::Response::builder(),
        };
        Ok(response
            .body(json!({ "token": token, "body": body }).to_string().into())
            .unwrap())
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)));
        }
    });
    origin
}

fn guarded(blocklist: &str, allowlist: &str) -> Outbound {
    Outbound::new(Options {
        guard: Guard::new(blocklist, allowlist).unwrap().into(),
        ..Options::default()
    })
}

fn get(url: String) -> HttpCall {
    HttpCall {
        url,
        send_token: true,
        ..HttpCall::default()
    }
}

async fn failure(outbound: &Outbound, url: String) -> String {
    outbound.call(&get(url)).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_name_is_checked_by_the_address_it_resolves_to() {
    let url = echo().await.replace("127.0.0.1", "localhost");
    assert_eq!(guarded("", "").call(&get(url.clone())).await.unwrap().status, 200);
    assert!(
        failure(&guarded(DEFAULT_BLOCKLIST, ""), url)
            .await
            .ends_with("is blocked by --httpBlocklist")
    );
}

#[tokio::test]
async fn a_redirect_is_checked_like_the_first_url() {
    let first = echo().await;
    let second = echo().await;
    let message = failure(&guarded("", &first), format!("{first}/to?{second}/")).await;
    assert_eq!(
        message,
        format!("cannot call {first}/to: {second}/ is not permitted by --httpAllowlist")
    );
    let by_name = second.replace("127.0.0.1", "localhost");
    assert!(
        failure(&guarded("localhost", ""), format!("{first}/to?{by_name}"))
            .await
            .contains("localhost is blocked")
    );
}

#[tokio::test]
async fn the_token_goes_only_where_it_was_asked_for() {
    let first = echo().await;
    let second = echo().await;
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "scoped\n").unwrap();
    let outbound = Outbound::new(Options {
        token: Some(token.path().into()),
        ..guarded("", "").options
    });
    let seen = async |call| outbound.call(&call).await.unwrap().body;
    let post = HttpCall {
        body: Some(json!([1])),
        ..get(first.clone())
    };
    assert_eq!(seen(post).await, json!({ "token": "Bearer scoped", "body": [1] }));
    let own = HttpCall {
        headers: vec![("Authorization".into(), "own".into())],
        ..get(first.clone())
    };
    assert_eq!(seen(own).await["token"], "own");
    assert!(
        seen(HttpCall {
            send_token: false,
            ..get(first.clone())
        })
        .await["token"]
            .is_null()
    );
    assert!(seen(get(format!("{first}/to?{second}"))).await["token"].is_null());
}

#[tokio::test]
async fn a_long_answer_is_refused() {
    let outbound = Outbound::new(Options {
        max_answer_bytes: Some(10),
        ..guarded("", "").options
    });
    assert!(failure(&outbound, echo().await).await.contains("longer than 10 bytes"));
}
