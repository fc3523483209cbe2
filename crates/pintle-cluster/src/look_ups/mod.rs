//! Limits on the look-ups of one role: how many evaluations wait for the network, and how much memory the answers take.
//!
//! An answer is charged to the role's pool as it arrives, and until the last evaluation that got it has ended. A read
//! that finds the pool full gives back all it has, and starts again when it is its turn. Only the read whose turn it
//! is waits for memory, so two half-read lists never wait for each other. One that could not fit alone fails at once.

mod single_flight;
mod slots;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use pintle_engine::world::Error;
use pintle_value::Value;
use single_flight::SingleFlight;
use slots::Slots;

use crate::budget::{Pool, Reservation, exceeded};

/// This much of each answer is not charged, so that small look-ups never wait behind large ones.
const FREE_BYTES: usize = 64 << 10;
/// How long a look-up waits for other evaluations to end and give back their memory.
const MEMORY_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct LookUps {
    pub(crate) slots: Slots,
    single_flight: SingleFlight<Result<Answer, Error>>,
    pool: Pool,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) values: Arc<Vec<Value>>,
    /// To be kept for as long as the values.
    pub(crate) memory: Arc<Reservation>,
}

impl LookUps {
    pub(crate) fn new(pool: &Pool) -> Self {
        Self {
            pool: pool.clone(),
            ..Self::default()
        }
    }

    /// Collects what `open` reads, or shares the answer of another evaluation with the same key.
    pub(crate) async fn read<S>(&self, key: String, open: impl Fn() -> S) -> Result<Answer, Error>
    where
        S: Stream<Item = Result<Value, crate::Error>>,
    {
        let read = async {
            if let Some(answer) = self.collect(open(), false).await? {
                return Ok(answer);
            }
            let _turn = self.turn.lock().await;
            self.collect(open(), true).await?.ok_or_else(pool_in_use)
        };
        self.single_flight.call_once(key, read).await
    }

    /// Charges an answer that cannot be asked for again.
    pub(crate) async fn charge(&self, answer: &Value) -> Result<Reservation, Error> {
        let mut memory = self.pool.empty();
        if self.grow(&mut memory, answer.footprint(), true).await? {
            Ok(memory)
        } else {
            Err(pool_in_use())
        }
    }

    /// `None` if other evaluations hold the memory that it needs.
    async fn collect(
        &self,
        stream: impl Stream<Item = Result<Value, crate::Error>>,
        may_wait: bool,
    ) -> Result<Option<Answer>, Error> {
        let mut stream = std::pin::pin!(stream);
        let mut values = Vec::new();
        let mut bytes = 0;
        let mut memory = self.pool.empty();
        while let Some(value) = stream.try_next().await? {
            bytes += value.footprint();
            if !self.grow(&mut memory, bytes, may_wait).await? {
                return Ok(None);
            }
            values.push(value);
        }
        Ok(Some(Answer {
            values: Arc::new(values),
            memory: Arc::new(memory),
        }))
    }

    /// Says whether there was room for an answer of this size.
    async fn grow(&self, memory: &mut Reservation, bytes: usize, may_wait: bool) -> Result<bool, Error> {
        let charged = bytes.saturating_sub(FREE_BYTES);
        if charged > self.pool.capacity() {
            return Err(Error::Failed(exceeded("the answer to a look-up", &self.pool)));
        }
        if memory.resize(charged) {
            return Ok(true);
        }
        Ok(may_wait && tokio::time::timeout(MEMORY_WAIT, memory.grow_to(charged)).await.is_ok())
    }
}

fn pool_in_use() -> Error {
    Error::Failed("the memory for look-ups is in use; try again, or raise the container's memory limit".into())
}
