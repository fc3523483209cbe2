//! JSON Web Tokens that are signed with a shared secret.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use pintle_value::{Value, json};
use sha2::{Sha256, Sha384, Sha512};

use crate::val::Val::Str;
use crate::{Error, Libraries};

library! {
    /// In a ValidatingPolicy whose evaluation mode is `Envoy` or `HTTP`.
    TOKENS("JSON Web Tokens", needs Libraries::TOKENS) |cx|;

    /// Checks a token's HS256, HS384 or HS512 signature with a secret, and gives `Claims`, and `Valid` if the present
    /// is within the token's times. A wrong signature is an error.
    #[reads = CLOCK]
    "jwt.Decode(string, string) -> dyn" {
        [Str(token), Str(secret)] => {
            cx.spend(token.len() + secret.len())?;
            let claims = verified_claims(token, secret).map_err(|cause| Error::Invalid(format!("invalid token: {cause}")))?;
            let valid = is_current(&claims, cx.host.now().as_duration().as_secs_f64());
            cx.keep(Value::object([("Valid", valid.into()), ("Claims", claims)])).into()
        },
    }
}

fn verified_claims(token: &str, secret: &str) -> Result<Value, &'static str> {
    const MALFORMED: &str = "it is not three parts in base64url, of which the first two are JSON";
    let decode = |part: &str| BASE64.decode(part).map_err(|_| MALFORMED);
    let parse = |part: &str| json::parse(decode(part)?).map_err(|_| MALFORMED);
    let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
    let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
    let verifies = match parse(header)?["alg"].text() {
        "HS256" => verifies::<Hmac<Sha256>>,
        "HS384" => verifies::<Hmac<Sha384>>,
        "HS512" => verifies::<Hmac<Sha512>>,
        _ => return Err("its algorithm is not HS256, HS384 or HS512"),
    };
    if verifies(secret, signed, &decode(signature)?) {
        parse(claims)
    } else {
        Err("the signature does not match")
    }
}

fn verifies<M: Mac + KeyInit>(secret: &str, signed: &str, signature: &[u8]) -> bool {
    M::new_from_slice(secret.as_bytes()).is_ok_and(|mac| mac.chain_update(signed).verify_slice(signature).is_ok())
}

fn is_current(claims: &Value, now: f64) -> bool {
    let holds = |claim, test: fn(&f64, &f64) -> bool| {
        claims
            .get(claim)
            .is_none_or(|time| time.as_f64().is_some_and(|time| test(&now, &time)))
    };
    holds("exp", f64::lt) && holds("nbf", f64::ge) && holds("iat", f64::ge)
}
