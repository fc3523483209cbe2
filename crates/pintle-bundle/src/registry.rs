//! Stores and fetches artifacts of both formats. Every call blocks.

use anyhow::{Context, Result, ensure};
use pintle_api::classic::CredentialProvider;
use pintle_image::{Environment, Images, Layer, NoSecrets, Options, Session};
use pintle_policy::signing::Access;
use pintle_value::image::Reference;
use pintle_value::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{Bundle, Config, Files, archive, layers};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.cncf.kyverno.bundle.config.v1+json";
const CONTENT: &str = "application/vnd.cncf.kyverno.bundle.content.v1.tar+gzip";

/// Signs in with Docker's credentials.
pub struct Registry {
    runtime: Runtime,
    images: Images,
    access: Access,
}

/// What is known of an artifact of policies before its layers are read.
pub struct Artifact {
    /// By digest, so that all parts come from one artifact even if its tag moves.
    pub pinned: Reference,
    pub manifest: Value,
    /// As it is stored, with the fields of later versions.
    pub stored_config: Value,
    /// `None` unless it is a bundle.
    pub config: Option<Config>,
}

impl Registry {
    pub fn new() -> Result<Self> {
        let providers = vec![CredentialProvider::Default, CredentialProvider::Github];
        Ok(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            images: Images::new(Options {
                environment: Environment::of_process(),
                ..Options::default()
            }),
            access: Access {
                providers,
                ..Access::default()
            },
        })
    }

    fn session(&self) -> Session<'_> {
        self.images.session(&self.access, &NoSecrets)
    }

    pub fn push_bundle(&self, image: &Reference, bundle: &Bundle) -> Result<()> {
        let config = blob(CONFIG, json::to_value(&bundle.config)?.to_string().into());
        let layers = [blob(CONTENT, archive::pack(&bundle.files)?)];
        self.runtime
            .block_on(self.session().push(image, &config, &layers, &bundle.annotations))?;
        Ok(())
    }

    pub fn push_layers(&self, image: &Reference, policies: &[Value]) -> Result<()> {
        let config = blob(layers::CONFIG, b"{}".into());
        let layers = Vec::from_iter(policies.iter().map(layers::layer));
        self.runtime
            .block_on(self.session().push(image, &config, &layers, Value::NULL))?;
        Ok(())
    }

    /// Reads the manifest and the config, and refuses an artifact that is of neither format.
    pub fn artifact(&self, image: &Reference) -> Result<Artifact> {
        let found = self.runtime.block_on(self.session().manifest(image))?;
        let pinned = Reference {
            tag: None,
            digest: Some(found.digest),
            ..image.clone()
        };
        let manifest = found.content;
        let types: Vec<_> = manifest["layers"]
            .items()
            .iter()
            .map(|layer| layer["mediaType"].text())
            .collect();
        if manifest["config"]["mediaType"] != CONFIG {
            ensure!(types.contains(&layers::POLICY), "it is not an artifact of policies");
            return Ok(Artifact {
                pinned,
                manifest,
                stored_config: json!({}),
                config: None,
            });
        }
        let is_oci = manifest["schemaVersion"].as_i64() == Some(2) && manifest["mediaType"] == MANIFEST;
        ensure!(
            is_oci && types == [CONTENT],
            "a bundle must be an OCI image manifest with one layer, of type {CONTENT}"
        );
        let stored_config = json::parse(self.blob(&pinned, &manifest["config"])?).context("the config is not JSON")?;
        let version = stored_config["formatVersion"].text();
        ensure!(
            version.starts_with("1."),
            "the bundle's format is {version:?}, and only 1.x can be read"
        );
        let config = json::from_value(&stored_config).context("the config is malformed")?;
        Ok(Artifact {
            pinned,
            manifest,
            stored_config,
            config: Some(config),
        })
    }

    /// `None` if the artifact has the earlier format.
    pub fn bundle(&self, artifact: &Artifact) -> Result<Option<Bundle>> {
        let Artifact {
            pinned,
            manifest,
            config,
            ..
        } = artifact;
        let Some(config) = config else { return Ok(None) };
        let files = archive::unpack(&self.blob(pinned, &manifest["layers"][0])?)?;
        Bundle::verify(files, config.clone(), manifest["annotations"].clone()).map(Some)
    }

    /// The files of an artifact of either format.
    pub fn pull(&self, image: &Reference) -> Result<Files> {
        let artifact = self.artifact(image)?;
        if let Some(bundle) = self.bundle(&artifact)? {
            return Ok(bundle.files);
        }
        let pulled = self
            .runtime
            .block_on(self.session().pull(&artifact.pinned, layers::POLICY))?;
        layers::files(&pulled)
    }

    fn blob(&self, image: &Reference, descriptor: &Value) -> Result<Vec<u8>> {
        Ok(self.runtime.block_on(self.session().blob(image, descriptor))?)
    }
}

fn blob(media_type: &str, content: Vec<u8>) -> Layer {
    Layer {
        media_type: media_type.into(),
        annotations: Value::Null,
        content,
    }
}
