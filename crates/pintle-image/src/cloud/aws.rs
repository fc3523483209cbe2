//! AWS: KMS, ECR, and the credentials of IRSA, of EKS Pod Identity and of the node.

use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_value::{Value, json};
use url::Url;

use super::{Cloud, is_plain, required};
use crate::registry::Login;
use crate::{Error, Result, http};

const CONTENT_TYPE: &str = "application/x-amz-json-1.1";

struct Credentials {
    id: String,
    secret: String,
    session: Option<String>,
}

impl Credentials {
    /// `session` is the field that has the session's token.
    fn read(answer: &Value, session: &str) -> Result<Self> {
        let (id, secret) = (required(answer, "AccessKeyId")?, required(answer, "SecretAccessKey")?);
        Ok(Self { id, secret, session: answer[session].as_str().map(str::to_owned) })
    }

    /// The `Authorization` header of Signature Version 4, for a POST to `/`. The headers must be in order.
    fn sign(&self, headers: &[(&str, &str)], body: &str, time: &str, region: &str, service: &str) -> String {
        let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().flat_map(|(name, value)| [*name, ":", *value, "\n"]).collect();
        let request = hash(&format!("POST\n/\n\n{lines}\n{names}\n{}", hash(body)));
        let scope = [time.get(..8).unwrap_or_default(), region, service, "aws4_request"];
        let (key, scope) = (scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), mac), scope.join("/"));
        let signature = hex::encode(mac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}")));
        format!("AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}", self.id)
    }
}

impl Cloud<'_> {
    /// Reads `[ENDPOINT]/KEY`, where the key is an ID, an alias or an ARN.
    pub(crate) async fn aws_key(self, name: &str) -> Result<Vec<u8>> {
        let (host, key) = name.split_once('/').ok_or_else(|| Error::refused("expected awskms://[ENDPOINT]/KEY"))?;
        let region = key.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)).or(self.aws_region());
        let region = region.filter(|it| is_plain(it)).ok_or_else(|| Error::refused("AWS_REGION is not set"))?;
        let endpoint =
            if host.is_empty() { self.aws_endpoint("KMS", "kms", region) } else { format!("https://{host}") };
        let answer =
            self.aws_call(&endpoint, (region, "kms"), "TrentService.GetPublicKey", json!({"KeyId": key})).await?;
        BASE64_STANDARD.decode(required(&answer, "PublicKey")?).map_err(Error::invalid("public key"))
    }

    pub(crate) async fn ecr_login(self, host: &str) -> Result<Option<Login>> {
        let labels: Vec<_> = host.split('.').collect();
        let ([_, "dkr", "ecr" | "ecr-fips", region, "amazonaws", "com"]
        | [_, "dkr", "ecr", region, "amazonaws", "com", "cn"]
        | [_, "dkr-ecr", region, "on", "aws"]) = *labels
        else {
            return Ok(None);
        };
        let (endpoint, target) =
            (self.aws_endpoint("ECR", "api.ecr", region), "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken");
        let answer = self.aws_call(&endpoint, (region, "ecr"), target, json!({})).await?;
        Ok(Login::decode(&required(&answer["authorizationData"][0], "authorizationToken")?))
    }

    fn aws_region(&self) -> Option<&str> {
        self.environment.get("AWS_REGION").or(self.environment.get("AWS_DEFAULT_REGION"))
    }

    fn aws_endpoint(self, service: &str, prefix: &str, region: &str) -> String {
        let given =
            self.environment.get(&format!("AWS_ENDPOINT_URL_{service}")).or(self.environment.get("AWS_ENDPOINT_URL"));
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        given.map_or_else(|| format!("https://{prefix}.{region}.amazonaws.com{suffix}"), str::to_owned)
    }

    async fn aws_call(
        self,
        endpoint: &str,
        (region, service): (&str, &str),
        target: &str,
        body: Value,
    ) -> Result<Value> {
        let url = Url::parse(endpoint).map_err(Error::invalid("endpoint"))?;
        let (credentials, body) = (self.aws_credentials(region).await?, body.to_string());
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut headers = vec![("content-type", CONTENT_TYPE), ("host", url.authority()), ("x-amz-date", &time)];
        headers.extend(credentials.session.as_deref().map(|token| ("x-amz-security-token", token)));
        headers.push(("x-amz-target", target));
        let authorization = credentials.sign(&headers, &body, &time, region, service);
        let request = self.clients.plain()?.post(url.clone()).header("authorization", authorization).body(body);
        let unsent = headers.into_iter().filter(|(name, _)| *name != "host");
        http::json(unsent.fold(request, |request, (name, value)| request.header(name, value))).await
    }

    /// In the order of AWS's own SDKs.
    async fn aws_credentials(self, region: &str) -> Result<Credentials> {
        let variable = |name| self.environment.get(name);
        if let (Some(id), Some(secret)) = (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
            return Ok(Credentials {
                id: id.into(),
                secret: secret.into(),
                session: variable("AWS_SESSION_TOKEN").map(str::to_owned),
            });
        }
        if let (Some(role), Some(token)) = (variable("AWS_ROLE_ARN"), self.file("AWS_WEB_IDENTITY_TOKEN_FILE").await?) {
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("Version", "2011-06-15"),
                ("RoleArn", role),
                ("RoleSessionName", variable("AWS_ROLE_SESSION_NAME").unwrap_or("pintle")),
                ("WebIdentityToken", &token),
            ];
            let endpoint = self.aws_endpoint("STS", "sts", self.aws_region().unwrap_or(region));
            let answer =
                http::json(self.clients.plain()?.post(endpoint).header("accept", "application/json").form(&form))
                    .await?;
            let result = &answer["AssumeRoleWithWebIdentityResponse"]["AssumeRoleWithWebIdentityResult"];
            return Credentials::read(&result["Credentials"], "SessionToken");
        }
        let local = self.clients.local()?;
        if let Some(url) = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
            let token = self.file("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").await?;
            let token = token.as_deref().or(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")).unwrap_or_default();
            return Credentials::read(&http::json(local.get(url).header("authorization", token)).await?, "Token");
        }
        if variable("AWS_EC2_METADATA_DISABLED") == Some("true") {
            return Err(Error::refused("no AWS credentials are configured"));
        }
        let node =
            variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or("http://169.254.169.254").trim_end_matches('/');
        let token = http::text(
            local.put(format!("{node}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", "60"),
        )
        .await?;
        let ask = |role: &str| {
            local
                .get(format!("{node}/latest/meta-data/iam/security-credentials/{role}"))
                .header("x-aws-ec2-metadata-token", &token)
        };
        let role = http::text(ask("")).await?;
        Credentials::read(&http::json(ask(role.trim())).await?, "Token")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The case `post-vanilla` of AWS's published examples.
    #[test]
    fn signs_as_aws_does() {
        let secret = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into();
        let headers = [("host", "example.amazonaws.com"), ("x-amz-date", "20150830T123600Z")];
        let signed = Credentials { id: "AKIDEXAMPLE".into(), secret, session: None }.sign(
            &headers,
            "",
            headers[1].1,
            "us-east-1",
            "service",
        );
        assert!(signed.ends_with("=5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"), "{signed}");
    }
}
