//! The installation's secret key, and what is named, signed and sealed with it.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::{constant_time, hmac, rand};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use parking_lot::Mutex;
use pintle_cluster::watch::Event;
use pintle_value::{Str, Value, json};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, Selection, polling_every};
use crate::generated::provenance::Provenance;
use crate::retry::{log, persist};
use crate::{Error, Id};

pub(crate) const SECRET: &str = "pintle-background-key";
const POLL: Duration = Duration::from_secs(30);

/// Follows the key's Secret from its first use on. It puts a deleted one back, and takes up one that was replaced.
pub(crate) struct Keyring {
    api: Api,
    id: Id,
    followed: OnceCell<(Arc<Mutex<Keys>>, AbortOnDropHandle<()>)>,
}

/// The key in use, and those that this process used before it. Any of them can verify a signature and decrypt.
#[derive(Clone)]
pub(crate) struct Keys {
    current: Arc<Key>,
    earlier: Vec<Arc<Key>>,
    pub(crate) provenance: Arc<Provenance>,
}

struct Key {
    /// As it is stored.
    encoded: Str,
    hashing: hmac::Key,
    sealing: RandomizedNonceKey,
}

impl Keyring {
    pub(crate) fn new(api: Api, namespace: &str) -> Self {
        Self {
            api,
            id: Id::new("v1", "Secret", namespace, SECRET),
            followed: OnceCell::new(),
        }
    }

    /// The Secret is made on first use. Replicas that race all get the winner's key.
    pub(crate) async fn keys(&self) -> Result<Keys, Error> {
        let start = async || {
            let mut fresh = [0; 32];
            rand::fill(&mut fresh).map_err(|_| Error::Unavailable("no source of randomness".into()))?;
            let current = Arc::new(ensure(&self.api, &self.id, &BASE64_STANDARD.encode(fresh)).await?);
            let provenance = Arc::new(Provenance::read(&self.api, &self.id.namespace).await?);
            let keys = Arc::new(Mutex::new(Keys {
                current,
                earlier: Vec::new(),
                provenance,
            }));
            let task = tokio::spawn(follow(self.api.clone(), self.id.clone(), Arc::clone(&keys)));
            Ok::<_, Error>((keys, AbortOnDropHandle::new(task)))
        };
        Ok(self.followed.get_or_try_init(start).await?.0.lock().clone())
    }
}

/// Reads the key from its Secret, which is made with `fallback` if there is none.
async fn ensure(api: &Api, id: &Id, fallback: &str) -> Result<Key, Error> {
    let secret = match api.get(id).await? {
        Some(secret) => secret,
        None => {
            let mut secret = id.object();
            secret.set(&["immutable"], true);
            secret.set(&["data", "key"], fallback);
            match api.create(&secret).await {
                Err(error) if error.is_race() => api.get(id).await?.ok_or(error)?,
                created => created?,
            }
        }
    };
    let unusable = || Error::Unavailable(format!("{id} has no `key` of 32 bytes: delete it to have one made"));
    Key::derive(secret["data"]["key"].text()).ok_or_else(unusable)
}

async fn follow(api: Api, id: Id, keys: Arc<Mutex<Keys>>) {
    let selection = Selection {
        metadata_only: true,
        ..Selection::of(&id)
    };
    let mut events = persist(|| api.watch(&selection, polling_every(POLL)), log).await;
    while let Some(event) = events.next().await {
        if matches!(event, Event::Applied(_) | Event::Deleted(_) | Event::Synced) {
            let held = keys.lock().current.encoded.clone();
            let stored = persist(|| ensure(&api, &id, &held), log).await;
            if stored.encoded != held {
                tracing::warn!(secret = %id, "the key has been replaced");
                let mut keys = keys.lock();
                let replaced = std::mem::replace(&mut keys.current, Arc::new(stored));
                keys.earlier.push(replaced);
            }
        }
    }
}

impl Key {
    fn derive(encoded: &str) -> Option<Self> {
        let key = BASE64_STANDARD.decode(encoded).ok().filter(|key| key.len() >= 32)?;
        let root = hmac::Key::new(hmac::HMAC_SHA256, &key);
        Some(Self {
            encoded: encoded.into(),
            hashing: hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"hashing").as_ref()),
            sealing: RandomizedNonceKey::new(&AES_256_GCM, hmac::sign(&root, b"sealing").as_ref()).ok()?,
        })
    }

    fn hash(&self, parts: &[&str]) -> u128 {
        let mut context = hmac::Context::with_key(&self.hashing);
        for part in parts {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part.as_bytes());
        }
        context
            .sign()
            .as_ref()
            .first_chunk()
            .copied()
            .map(u128::from_be_bytes)
            .unwrap_or_default()
    }

    fn sign(&self, parts: &[&str]) -> String {
        format!("{:032x}", self.hash(parts))
    }

    fn open(&self, sealed: &str) -> Option<Value> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        json::parse(
            self.sealing
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text)
                .ok()?,
        )
        .ok()
    }
}

impl Keys {
    /// A hash that tells nothing about its parts. The first part should say what the hash is for.
    pub(crate) fn hash(&self, parts: &[&str]) -> u128 {
        self.current.hash(parts)
    }

    pub(crate) fn sign(&self, parts: &[&str]) -> String {
        self.current.sign(parts)
    }

    pub(crate) fn verify(&self, parts: &[&str], signature: &str) -> bool {
        self.all()
            .any(|key| constant_time::verify_slices_are_equal(key.sign(parts).as_bytes(), signature.as_bytes()).is_ok())
    }

    pub(crate) fn seal(&self, value: &Value) -> Option<String> {
        let mut text = value.to_string().into_bytes();
        let nonce = self
            .current
            .sealing
            .seal_in_place_append_tag(Aad::empty(), &mut text)
            .ok()?;
        Some(BASE64_STANDARD.encode([nonce.as_ref().as_slice(), &text].concat()))
    }

    /// `None` if it was sealed with another key, or has been changed.
    pub(crate) fn open(&self, sealed: &str) -> Option<Value> {
        self.all().find_map(|key| key.open(sealed))
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Key>> {
        std::iter::once(&self.current).chain(&self.earlier)
    }

    #[cfg(test)]
    pub(crate) fn fixed(byte: u8) -> Self {
        Self {
            current: Arc::new(Key::derive(&BASE64_STANDARD.encode([byte; 32])).unwrap()),
            earlier: Vec::new(),
            provenance: Arc::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_a_seal() {
        let value = json!({"data": {"password": "aHVudGVyMg=="}});
        let sealed = Keys::fixed(1).seal(&value).unwrap();
        assert_eq!(Keys::fixed(1).open(&sealed), Some(value));
        assert_eq!(Keys::fixed(2).open(&sealed), None);
        assert_eq!(Keys::fixed(1).open("c2hvcnQ="), None);
    }

    #[test]
    fn a_hash_depends_on_where_its_parts_end() {
        assert_ne!(Keys::fixed(1).hash(&["ab", "c"]), Keys::fixed(1).hash(&["a", "bc"]));
    }
}
