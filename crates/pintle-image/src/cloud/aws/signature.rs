//! Signature Version 4.

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;
use pintle_value::Value;
use url::Url;

use crate::Result;
use crate::cloud::required;

pub(super) struct Credentials {
    pub(super) id: String,
    pub(super) secret: String,
    pub(super) session: Option<String>,
}

impl Credentials {
    /// `session` is the field that has the session's token.
    pub(super) fn read(answer: &Value, session: &str) -> Result<Self> {
        let id = required(answer, "AccessKeyId")?;
        let secret = required(answer, "SecretAccessKey")?;
        Ok(Self {
            id,
            secret,
            session: answer[session].as_str().map(str::to_owned),
        })
    }

    /// All headers of a POST for a region and a service. The names in `given` must be in lower case, and the URL's
    /// query sorted and escaped.
    pub(super) fn signed_headers(
        &self,
        url: &Url,
        scope: (&str, &str),
        given: &[(&str, &str)],
        body: &str,
    ) -> Vec<(String, String)> {
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut headers = [given, &[("host", url.authority()), ("x-amz-date", &time)]].concat();
        headers.extend(self.session.as_deref().map(|token| ("x-amz-security-token", token)));
        headers.sort_unstable();
        let authorization = self.sign(url, &headers, body, &time, scope);
        headers.push(("authorization", &authorization));
        headers
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    fn sign(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
        body: &str,
        time: &str,
        (region, service): (&str, &str),
    ) -> String {
        let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
                .as_ref()
                .to_vec()
        };
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers
            .iter()
            .flat_map(|(name, value)| [*name, ":", *value, "\n"])
            .collect();
        let path = url.path();
        let query = url.query().unwrap_or_default();
        let request = hash(&format!("POST\n{path}\n{query}\n{lines}\n{names}\n{}", hash(body)));
        let scope = [time.get(..8).unwrap_or_default(), region, service, "aws4_request"];
        let key = scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), mac);
        let scope = scope.join("/");
        let signature = hex::encode(mac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}")));
        format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}",
            self.id
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cases `post-vanilla` and `post-vanilla-query` of AWS's published examples.
    #[test]
    fn signs_as_aws_does() {
        let secret = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into();
        let credentials = Credentials {
            id: "AKIDEXAMPLE".into(),
            secret,
            session: None,
        };
        let headers = [("host", "example.amazonaws.com"), ("x-amz-date", "20150830T123600Z")];
        for (query, expected) in [
            ("", "=5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"),
            (
                "?Param1=value1",
                "=28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11",
            ),
        ] {
            let url = Url::parse(&format!("https://example.amazonaws.com/{query}")).unwrap();
            let signed = credentials.sign(&url, &headers, "", headers[1].1, ("us-east-1", "service"));
            assert!(signed.ends_with(expected), "{signed}");
        }
    }
}
