//! The installation's secret key, and what is named, signed and sealed with it.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::{constant_time, hmac, rand};
use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};

use crate::Id;
use crate::api::Api;
use crate::store::{Call, Error, Reason};

pub(crate) const SECRET: &str = "pintle-background-key";

pub(crate) struct Keys {
    hashing: hmac::Key,
    sealing: RandomizedNonceKey,
}

impl Keys {
    /// Reads the key from its Secret, which is made on first use. Replicas that race all get the winner's key.
    pub(crate) async fn load(api: &Api, namespace: &str) -> Result<Self, Error> {
        let id = Id::new("v1", "Secret", namespace, SECRET);
        let secret = match api.get(&id).await? {
            Some(secret) => secret,
            None => {
                let mut key = [0; 32];
                rand::fill(&mut key).map_err(|_| Error::new(Reason::Unavailable, "no source of randomness"))?;
                let mut secret = id.object();
                secret.set(&["immutable"], true);
                secret.set(&["data", "key"], BASE64_STANDARD.encode(key));
                match api.call(Call::Create(&secret)).await {
                    Err(error) if error.reason == Reason::AlreadyExists => api.call(Call::Get(&id)).await?,
                    created => created?,
                }
            }
        };
        let key = BASE64_STANDARD.decode(secret["data"]["key"].text()).ok().filter(|key| key.len() >= 32);
        key.and_then(|key| Self::derive(&key)).ok_or_else(|| {
            Error::new(Reason::Unavailable, format!("{id} has no `key` of 32 bytes: delete it to have a new one made"))
        })
    }

    fn derive(key: &[u8]) -> Option<Self> {
        let root = hmac::Key::new(hmac::HMAC_SHA256, key);
        Some(Self {
            hashing: hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"hashing").as_ref()),
            sealing: RandomizedNonceKey::new(&AES_256_GCM, hmac::sign(&root, b"sealing").as_ref()).ok()?,
        })
    }

    /// A hash that tells nothing about its parts. The first part should say what the hash is for.
    pub(crate) fn hash(&self, parts: &[&str]) -> u128 {
        let mut context = hmac::Context::with_key(&self.hashing);
        for part in parts {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part.as_bytes());
        }
        context.sign().as_ref().first_chunk().copied().map(u128::from_be_bytes).unwrap_or_default()
    }

    pub(crate) fn sign(&self, parts: &[&str]) -> String {
        format!("{:032x}", self.hash(parts))
    }

    pub(crate) fn verify(&self, parts: &[&str], signature: &str) -> bool {
        constant_time::verify_slices_are_equal(self.sign(parts).as_bytes(), signature.as_bytes()).is_ok()
    }

    pub(crate) fn seal(&self, value: &Value) -> Option<String> {
        let mut text = value.to_string().into_bytes();
        let nonce = self.sealing.seal_in_place_append_tag(Aad::empty(), &mut text).ok()?;
        Some(BASE64_STANDARD.encode([nonce.as_ref().as_slice(), &text].concat()))
    }

    /// `None` if it was sealed with another key, or has been changed.
    pub(crate) fn open(&self, sealed: &str) -> Option<Value> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        json::parse(self.sealing.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text).ok()?).ok()
    }

    #[cfg(test)]
    pub(crate) fn fixed(byte: u8) -> Self {
        Self::derive(&[byte; 32]).unwrap()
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
