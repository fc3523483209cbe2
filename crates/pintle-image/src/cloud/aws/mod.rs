//! AWS: KMS and ECR.

mod credentials;
mod profile;
mod signature;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};
use signature::Credentials;
use url::Url;

use self::credentials::aws_credentials;
use self::profile::{aws_profile_name, aws_profiles};
use super::{Cloud, is_plain, required};
use crate::registry::Login;
use crate::{Error, Result, http};

const JSON: &str = "application/x-amz-json-1.1";

/// Reads `[ENDPOINT]/KEY`, where the key is an ID, an alias or an ARN.
pub(crate) async fn public_key(cloud: Cloud<'_>, name: &str) -> Result<Vec<u8>> {
    let (host, key) = name
        .split_once('/')
        .ok_or_else(|| Error::refused("expected awskms://[ENDPOINT]/KEY"))?;
    let own = aws_region(cloud);
    let region = key
        .strip_prefix("arn:")
        .and_then(|arn| arn.split(':').nth(2))
        .or(own.as_deref());
    let region = region
        .filter(|it| is_plain(it))
        .ok_or_else(|| Error::refused("AWS_REGION is not set"))?;
    let endpoint = if host.is_empty() {
        aws_endpoint(cloud, "KMS", "kms", region)
    } else {
        format!("https://{host}")
    };
    let answer = aws_call(
        cloud,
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

pub(crate) async fn ecr_login(cloud: Cloud<'_>, host: &str) -> Result<Option<Login>> {
    let labels: Vec<_> = host.split('.').collect();
    let ([_, "dkr", "ecr" | "ecr-fips", region, "amazonaws", "com"]
    | [_, "dkr", "ecr", region, "amazonaws", "com", "cn"]
    | [_, "dkr-ecr", region, "on", "aws"]) = *labels
    else {
        return Ok(None);
    };
    let endpoint = aws_endpoint(cloud, "ECR", "api.ecr", region);
    let target = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
    let answer = aws_call(cloud, &endpoint, (region, "ecr"), target, json!({})).await?;
    Ok(Login::decode(&required(
        &answer["authorizationData"][0],
        "authorizationToken",
    )?))
}

pub(super) fn aws_region(cloud: Cloud<'_>) -> Option<String> {
    match cloud
        .environment
        .get("AWS_REGION")
        .or(cloud.environment.get("AWS_DEFAULT_REGION"))
    {
        Some(region) => Some(region.into()),
        None => aws_profiles(cloud).get(aws_profile_name(cloud))?.get("region").cloned(),
    }
}

fn aws_endpoint(cloud: Cloud<'_>, service: &str, prefix: &str, region: &str) -> String {
    let given = cloud
        .environment
        .get(&format!("AWS_ENDPOINT_URL_{service}"))
        .or(cloud.environment.get("AWS_ENDPOINT_URL"));
    let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
    given.map_or_else(
        || format!("https://{prefix}.{region}.amazonaws.com{suffix}"),
        str::to_owned,
    )
}

async fn aws_call(
    cloud: Cloud<'_>,
    endpoint: &str,
    (region, service): (&str, &str),
    target: &str,
    body: Value,
) -> Result<Value> {
    let credentials = aws_credentials(cloud, region).await?;
    let headers = [("content-type", JSON), ("x-amz-target", target)];
    aws_post(
        cloud,
        &credentials,
        endpoint,
        (region, service),
        &headers,
        body.to_string(),
    )
    .await
}

async fn aws_post(
    cloud: Cloud<'_>,
    credentials: &Credentials,
    endpoint: &str,
    scope: (&str, &str),
    headers: &[(&str, &str)],
    body: String,
) -> Result<Value> {
    let url = Url::parse(endpoint).map_err(Error::invalid("endpoint"))?;
    let headers = credentials.signed_headers(&url, scope, headers, &body);
    let request = cloud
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
    cloud: Cloud<'_>,
    url: &Url,
    region: &str,
    header: (&str, &str),
) -> Result<Vec<(String, String)>> {
    Ok(aws_credentials(cloud, region)
        .await?
        .signed_headers(url, (region, "sts"), &[header], ""))
}
