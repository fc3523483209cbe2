//! A blocking HTTP client for servers on loopback.

use reqwest::{Certificate, Client, RequestBuilder};
use tokio::runtime::{Builder, Runtime};

use crate::Result;
use crate::process::TIMEOUT;

pub(crate) fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

pub(crate) struct Http {
    /// Trusts the API server alone.
    pub(crate) api: Client,
    /// Checks no certificate, as a kubelet's probes do. It must be given no credentials.
    pub(crate) probes: Client,
    runtime: Runtime,
}

impl Http {
    pub(crate) fn new(api_certificate: &str) -> Result<Self> {
        let builder = || Client::builder().no_proxy().timeout(TIMEOUT);
        Ok(Self {
            api: builder()
                .tls_certs_only([Certificate::from_pem(api_certificate.as_bytes())?])
                .build()?,
            probes: builder().tls_danger_accept_invalid_certs(true).build()?,
            runtime: runtime()?,
        })
    }

    /// The status code and the body.
    pub(crate) fn send(&self, request: RequestBuilder) -> Result<(u16, String)> {
        self.runtime.block_on(async {
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        })
    }
}
