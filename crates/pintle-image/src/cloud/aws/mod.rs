//! AWS: KMS and ECR.

mod credentials;
mod profile;
mod signature;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};
use signature::Credentials;
use url::Url;

use super::{Cloud, is_plain, required};
use crate::registry::Login;
use crate::{Error, Result, http};

const JSON: &str = "application/x-amz-json-1.1";

impl Cloud<'_> {
    /// Reads `[ENDPOINT]/KEY`, where the key is an ID, an alias or an ARN.
    pub(crate) async fn aws_key(self, name: &str) -> Result<Vec<u8>> {
        let (host, key) = name
            .split_once('/')
            .ok_or_else(|| Error::refused("expected awskms://[ENDPOINT]/KEY"))?;
        let own = self.aws_region();
        let region = key
            .strip_prefix("arn:")
            .and_then(|arn| arn.split(':').nth(2))
            .or(own.as_deref());
        let region = region
            .filter(|it| is_plain(it))
            .ok_or_else(|| Error::refused("AWS_REGION is not set"))?;
        let endpoint = if host.is_empty() {
            self.aws_endpoint("KMS", "kms", region)
        } else {
            format!("https://{host}")
        };
        let answer = self
            .aws_call(
                &endpoint,
                (region, "kms"),
                "TrentService.GetPublicKey",
                json!({"KeyId": key}),
            )
            .await?;
        BASE64_STANDARD
            .decode(required(&answer, "PublicKey")?)
            .map_err(Error::invalid("public key"))
    }

    pub(crate) async fn ecr_login(self, host: &str) -> Result<Option<Login>> {
        let labels: Vec<_> = host.split('.').collect();
        let ([_, "dkr", "ecr" | "ecr-fips", region, "amazonaws", "com"]
        | [_, "dkr", "ecr", region, "amazonaws", "com", "cn"]
        | [_, "dkr-ecr", region, "on", "aws"]) = *labels
        else {
            return Ok(None);
        };
        let endpoint = self.aws_endpoint("ECR", "api.ecr", region);
        let target = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
        let answer = self.aws_call(&endpoint, (region, "ecr"), target, json!({})).await?;
        Ok(Login::decode(&required(
            &answer["authorizationData"][0],
            "authorizationToken",
        )?))
    }

    pub(super) fn aws_region(self) -> Option<String> {
        match self
            .environment
            .get("AWS_REGION")
            .or(self.environment.get("AWS_DEFAULT_REGION"))
        {
            Some(region) => Some(region.into()),
            None => self.aws_profiles().get(self.aws_profile_name())?.get("region").cloned(),
        }
    }

    fn aws_endpoint(self, service: &str, prefix: &str, region: &str) -> String {
        let given = self
            .environment
            .get(&format!("AWS_ENDPOINT_URL_{service}"))
            .or(self.environment.get("AWS_ENDPOINT_URL"));
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        given.map_or_else(
            || format!("https://{prefix}.{region}.amazonaws.com{suffix}"),
            str::to_owned,
        )
    }

    async fn aws_call(
        self,
        endpoint: &str,
        (region, service): (&str, &str),
        target: &str,
        body: Value,
    ) -> Result<Value> {
        let credentials = self.aws_credentials(region).await?;
        let headers = [("content-type", JSON), ("x-amz-target", target)];
        self.aws_post(&credentials, endpoint, (region, service), &headers, body.to_string())
            .await
    }

    async fn aws_post(
        self,
        credentials: &Credentials,
        endpoint: &str,
        scope: (&str, &str),
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Value> {
        let url = Url::parse(endpoint).map_err(Error::invalid("endpoint"))?;
        let headers = credentials.signed_headers(&url, scope, headers, &body);
        let request = self
            .clients
            .plain()?
            .post(url)
            .header("accept", "application/json")
            .body(body);
        let unsent = headers.into_iter().filter(|(name, _)| name != "host");
        http::json(unsent.fold(request, |request, (name, value)| request.header(name, value))).await
    }

    /// The signed headers of a `GetCallerIdentity` call to `url`. Google sends that call to check our identity.
    pub(super) async fn aws_identity_headers(
        self,
        url: &Url,
        region: &str,
        header: (&str, &str),
    ) -> Result<Vec<(String, String)>> {
        Ok(self
            .aws_credentials(region)
            .await?
            .signed_headers(url, (region, "sts"), &[header], ""))
    }
}
