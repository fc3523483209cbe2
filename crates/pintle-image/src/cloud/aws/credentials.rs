//! Finds AWS credentials: in variables, from IRSA, in a profile, from EKS Pod Identity or from the node.

use super::Credentials;
use super::profile::aws_profile_credentials;
use super::{aws_endpoint, aws_post, aws_region};
use crate::cloud::Cloud;
use crate::{Error, Result, http};

const STS_VERSION: &str = "2011-06-15";

/// A role to assume.
pub(super) struct Role<'a> {
    pub(super) arn: &'a str,
    pub(super) session_name: Option<&'a str>,
    pub(super) external_id: Option<&'a str>,
}

impl<'a> Role<'a> {
    fn form(&self, action: &'a str) -> Vec<(&'a str, &'a str)> {
        let session_name = self.session_name.unwrap_or("pintle");
        vec![
            ("Action", action),
            ("Version", STS_VERSION),
            ("RoleArn", self.arn),
            ("RoleSessionName", session_name),
        ]
    }
}

/// In the order of AWS's own SDKs. `region` serves for STS unless another is configured.
pub(super) async fn aws_credentials(cloud: Cloud<'_>, region: &str) -> Result<Credentials> {
    if let Some(credentials) = aws_variables(cloud) {
        return Ok(credentials);
    }
    let variable = |name| cloud.environment.get(name);
    let own_region = aws_region(cloud);
    let region = own_region.as_deref().unwrap_or(region);
    if let (Some(arn), Some(token)) = (
        variable("AWS_ROLE_ARN"),
        cloud.file("AWS_WEB_IDENTITY_TOKEN_FILE").await?,
    ) {
        let role = Role {
            arn,
            session_name: variable("AWS_ROLE_SESSION_NAME"),
            external_id: None,
        };
        return assume_role_with_token(cloud, &role, &token, region).await;
    }
    match aws_profile_credentials(cloud, region).await? {
        Some(credentials) => Ok(credentials),
        None => aws_host_credentials(cloud).await,
    }
}

pub(super) fn aws_variables(cloud: Cloud<'_>) -> Option<Credentials> {
    let variable = |name| cloud.environment.get(name).map(str::to_owned);
    let id = variable("AWS_ACCESS_KEY_ID")?;
    let secret = variable("AWS_SECRET_ACCESS_KEY")?;
    Some(Credentials {
        id,
        secret,
        session: variable("AWS_SESSION_TOKEN"),
    })
}

pub(super) async fn assume_role_with_token(
    cloud: Cloud<'_>,
    role: &Role<'_>,
    token: &str,
    region: &str,
) -> Result<Credentials> {
    let mut form = role.form("AssumeRoleWithWebIdentity");
    form.push(("WebIdentityToken", token));
    let request = cloud.clients.plain()?.post(aws_endpoint(cloud, "STS", "sts", region));
    let answer = http::json(request.header("accept", "application/json").form(&form)).await?;
    let result = &answer["AssumeRoleWithWebIdentityResponse"]["AssumeRoleWithWebIdentityResult"];
    Credentials::read(&result["Credentials"], "SessionToken")
}

pub(super) async fn assume_role(
    cloud: Cloud<'_>,
    role: &Role<'_>,
    source: &Credentials,
    region: &str,
) -> Result<Credentials> {
    let mut form = role.form("AssumeRole");
    form.extend(role.external_id.map(|id| ("ExternalId", id)));
    let body = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(form)
        .finish();
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    let endpoint = aws_endpoint(cloud, "STS", "sts", region);
    let answer = aws_post(cloud, source, &endpoint, (region, "sts"), &headers, body).await?;
    Credentials::read(
        &answer["AssumeRoleResponse"]["AssumeRoleResult"]["Credentials"],
        "SessionToken",
    )
}

/// Those of the container, or else of the node.
pub(super) async fn aws_host_credentials(cloud: Cloud<'_>) -> Result<Credentials> {
    let variable = |name| cloud.environment.get(name);
    let local = cloud.clients.local()?;
    if let Some(url) = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
        let token = cloud.file("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").await?;
        let token = token
            .as_deref()
            .or(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
            .unwrap_or_default();
        return Credentials::read(
            &http::json(local.get(url).header("authorization", token)).await?,
            "Token",
        );
    }
    if variable("AWS_EC2_METADATA_DISABLED") == Some("true") {
        return Err(Error::refused("no AWS credentials are configured"));
    }
    let node = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
        .unwrap_or("http://169.254.169.254")
        .trim_end_matches('/');
    let token = http::text(
        local
            .put(format!("{node}/latest/api/token"))
            .header("x-aws-ec2-metadata-token-ttl-seconds", "60"),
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
