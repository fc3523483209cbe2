//! Workload Identity Federation: a file of type `external_account` says how to trade another identity for Google's.

use pintle_value::{Value, json};
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::SCOPE;
use crate::cloud::aws::{aws_identity_headers, aws_region};
use crate::cloud::{Cloud, read_file, required};
use crate::{Error, Result, http};

pub(super) async fn federated_token(cloud: Cloud<'_>, account: &Value) -> Result<String> {
    let client = cloud.clients.plain()?;
    let subject = subject_token(cloud, account).await?;
    let mut form = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("audience", account["audience"].text()),
        ("scope", SCOPE),
        ("subject_token_type", account["subject_token_type"].text()),
        ("subject_token", &subject),
    ];
    let project = account.get("workforce_pool_user_project");
    let options = project.map(|project| Value::object([("userProject", project)]).to_string());
    form.extend(options.as_deref().map(|options| ("options", options)));
    let endpoint = account["token_url"]
        .as_str()
        .unwrap_or("https://sts.googleapis.com/v1/token");
    let token = required(&http::json(client.post(endpoint).form(&form)).await?, "access_token")?;

    let Some(url) = account["service_account_impersonation_url"].as_str() else {
        return Ok(token);
    };
    let request = client.post(url).bearer_auth(token).json(&json!({"scope": [SCOPE]}));
    required(&http::json(request).await?, "accessToken")
}

/// The token of the external identity provider.
async fn subject_token(cloud: Cloud<'_>, account: &Value) -> Result<String> {
    let source = &account["credential_source"];
    if source["environment_id"] == "aws1" {
        return aws_subject_token(cloud, account).await;
    }
    let text = if let Some(path) = source["file"].as_str() {
        read_file(path).await?
    } else if let Some(url) = source["url"].as_str() {
        let mut request = cloud.clients.local()?.get(url);
        for (name, value) in source["headers"].entries() {
            request = request.header(name.as_str(), value.text());
        }
        http::text(request).await?
    } else {
        return Err(Error::refused(
            "the credential_source of an external_account must be a file, a URL or AWS",
        ));
    };
    if source["format"]["type"] != "json" {
        return Ok(text);
    }
    required(
        &json::parse(text).unwrap_or_default(),
        source["format"]["subject_token_field_name"].text(),
    )
}

/// A signed call of `GetCallerIdentity`, for Google to send.
async fn aws_subject_token(cloud: Cloud<'_>, account: &Value) -> Result<String> {
    let region = aws_region(cloud).ok_or_else(|| Error::refused("AWS_REGION is not set"))?;
    let url = account["credential_source"]["regional_cred_verification_url"]
        .text()
        .replace("{region}", &region);
    let parsed = Url::parse(&url).map_err(Error::invalid("regional_cred_verification_url"))?;
    let target = ("x-goog-cloud-target-resource", account["audience"].text());
    let headers = aws_identity_headers(cloud, &parsed, &region, target).await?.into_iter().map(|(name, value)| {
        json!({"key": if name == "authorization" { "Authorization" } else { name.as_str() }, "value": value})
    });
    let mut call = json!({"url": url, "method": "POST"});
    call.set(&["headers"], Value::array(headers));
    Ok(byte_serialize(call.to_string().as_bytes())
        .collect::<String>()
        .replace('+', "%20"))
}
