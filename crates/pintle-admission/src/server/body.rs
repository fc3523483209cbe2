//! Reading request bodies in bounded memory and time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;

/// A review holds two versions of an object, and the API server takes none over 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
/// What a request costs besides its body, which bounds the number of small ones.
const REQUEST_OVERHEAD_BYTES: usize = 16 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the request is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the request did not arrive within {} s", READ_TIMEOUT.as_secs())]
    TooSlow,
    #[error("the request was cut short: {0}")]
    Truncated(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("too many requests are in progress")]
    Overloaded,
}

impl ReadError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Truncated(_) => StatusCode::BAD_REQUEST,
            Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// The bytes of all requests in progress. They count as they arrive: a length that is only announced holds nothing.
#[derive(Default)]
pub(crate) struct Budget(AtomicUsize);

/// One request's share of the [`Budget`]. Keep it until the request is answered.
pub(crate) struct Share<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Share<'_> {
    fn grow(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.bytes += bytes;
        let in_flight = self.budget.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if in_flight > MAX_BYTES_IN_FLIGHT {
            Err(ReadError::Overloaded)
        } else {
            Ok(())
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Budget {
    /// Reads a whole body. One that arrives in a single piece is not copied.
    pub(crate) async fn read<B>(&self, mut body: B) -> Result<(Bytes, Share<'_>), ReadError>
    where
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static> + Unpin,
    {
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(ReadError::TooLarge);
        }
        let mut share = Share { budget: self, bytes: 0 };
        share.grow(REQUEST_OVERHEAD_BYTES)?;
        let reading = async {
            let mut whole = Vec::new();
            while let Some(frame) = body.frame().await {
                let Ok(piece) = frame.map_err(|cause| ReadError::Truncated(cause.into()))?.into_data() else {
                    continue;
                };
                if whole.len() + piece.len() > MAX_BODY_BYTES {
                    return Err(ReadError::TooLarge);
                }
                share.grow(piece.len())?;
                if whole.is_empty() && body.is_end_stream() {
                    return Ok(piece);
                }
                whole.extend_from_slice(&piece);
            }
            Ok(whole.into())
        };
        let bytes = tokio::time::timeout(READ_TIMEOUT, reading)
            .await
            .map_err(|_| ReadError::TooSlow)??;
        Ok((bytes, share))
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    fn piece(bytes: usize) -> Result<Frame<Bytes>, std::io::Error> {
        Ok(Frame::data(vec![b' '; bytes].into()))
    }

    #[tokio::test]
    async fn an_endless_body_is_refused_at_the_limit() {
        let endless = StreamBody::new(stream::repeat_with(|| piece(1 << 20)));
        assert!(matches!(
            Budget::default().read(endless).await,
            Err(ReadError::TooLarge)
        ));
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_times_out_and_gives_its_share_back() {
        let budget = Budget::default();
        let stalling = StreamBody::new(stream::iter([piece(10)]).chain(stream::pending()));
        assert!(matches!(budget.read(stalling).await, Err(ReadError::TooSlow)));
        assert_eq!(budget.0.load(Ordering::Relaxed), 0);
    }

    #[tokio::test]
    async fn requests_are_shed_while_the_budget_is_spent() {
        let budget = Budget::default();
        let large = || Full::new(Bytes::from(vec![b' '; 7 << 20]));
        let mut held = Vec::new();
        for _ in 0..4 {
            held.push(budget.read(large()).await.unwrap());
        }
        assert!(matches!(budget.read(large()).await, Err(ReadError::Overloaded)));
        held.pop();
        assert!(budget.read(large()).await.is_ok());
    }
}
