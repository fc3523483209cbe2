//! Where a rule's variables come from.

use pintle_value::Str;

objects! {
    /// A variable with exactly one source.
    #[schemars(extend("oneOf" = [
        { "required": ["configMap"] }, { "required": ["apiCall"] }, { "required": ["imageRegistry"] },
        { "required": ["variable"] }, { "required": ["globalReference"] }
    ]))]
    pub struct ContextEntry {
        required name: Str,
        config_map: Option<ConfigMapRef>,
        api_call: Option<ApiCall>,
        image_registry: Option<ImageRegistry>,
        variable: Option<Variable>,
        global_reference: Option<GlobalReference>,
    }

    /// Reads a ConfigMap.
    pub struct ConfigMapRef {
        required name: Str,
        namespace: Str,
    }

    /// Calls the API server or another service.
    pub struct ApiCall {
        /// A path on the API server.
        url_path: Str,
        service: Option<ServiceCall>,
        method: Method = Method::Get,
        /// The members of the JSON body of a POST.
        data: Vec<RequestData>,
        /// Applied to the answer.
        jmes_path: Str,
        /// Used when the call fails.
        default: Option<Value>,
    }

    /// A service that answers with JSON.
    pub struct ServiceCall {
        required url: Str,
        /// PEM certificates to trust.
        ca_bundle: Str,
        headers: Vec<Header>,
    }

    pub struct Header {
        required key: Str,
        required value: Str,
    }

    #[schemars(extend("required" = ["key", "value"]))]
    pub struct RequestData {
        required key: Str,
        value: Option<Value>,
    }

    /// Reads an image's manifest and configuration from its registry.
    pub struct ImageRegistry {
        required reference: Str,
        /// Applied to what was read.
        jmes_path: Str,
        image_registry_credentials: Option<RegistryCredentials>,
    }

    /// How to sign in to registries.
    pub struct RegistryCredentials {
        allow_insecure_registry: bool,
        providers: Vec<CredentialProvider>,
        /// Names of image pull Secrets.
        secrets: Vec<Str>,
    }

    /// Computes a value.
    pub struct Variable {
        value: Option<Value>,
        /// Applied to the value or, without one, to the other variables.
        jmes_path: Str,
        /// Used when the result is null or an error.
        default: Option<Value>,
    }

    /// Reads a GlobalContextEntry.
    pub struct GlobalReference {
        required name: Str,
        /// Applied to the entry's data.
        jmes_path: Str,
    }
}

words! {
    #[serde(rename_all = "UPPERCASE")]
    pub enum Method { Get, Post }

    #[serde(rename_all = "lowercase")]
    pub enum CredentialProvider { Default, Amazon, Azure, Google, Github }
}
