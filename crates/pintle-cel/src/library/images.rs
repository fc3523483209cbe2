//! Image references, their metadata and their signatures.

use std::fmt;

use pintle_value::image::{DEFAULT_REGISTRY, Fault, Reference};

use super::outside::array;
use crate::val::Opaque;
use crate::val::Val::{Bool, Own, Str};
use crate::{Activation, Call, Error, Libraries};

/// The name that Docker Hub has here.
const DOCKER_HUB: &str = "index.docker.io";

library! {
    /// In all of Kyverno's policy kinds.
    IMAGES("Images", needs Libraries::KYVERNO) |cx|;

    /// The image reference that the string spells.
    #[example = "image('nginx') == image('docker.io/library/nginx:latest')"]
    "image|parseImageReference(string) -> kyverno.Image" {
        [Str(text)] => cx.own(Opaque::Image(Image::parse(cx, text)?)),
    }

    /// Whether the string spells an image reference.
    #[example = "isImage('nginx:1.27') && !isImage('not an image')"]
    "isImage(string) -> bool" {
        [Str(text)] => Bool(reference(text).is_ok()),
    }

    /// The registry. Docker Hub is `index.docker.io`.
    #[example = "image('ghcr.io/acme/app').registry() == 'ghcr.io' && image('nginx').registry() == 'index.docker.io'"]
    "<kyverno.Image>.registry() -> string" {
        [Own(Opaque::Image(image))] => Str(image.registry),
    }

    /// The path within the registry.
    #[example = "image('nginx:1.27').repository() == 'library/nginx'"]
    "<kyverno.Image>.repository() -> string" {
        [Own(Opaque::Image(image))] => Str(image.repository),
    }

    /// The tag. With neither tag nor digest it is `latest`, and with only a digest it is empty.
    #[example = "image('nginx').tag() == 'latest'"]
    "<kyverno.Image>.tag() -> string" {
        [Own(Opaque::Image(image))] => Str(image.tag),
    }

    /// The digest, or the empty string.
    #[example = "image('nginx:1.27').digest() == ''"]
    "<kyverno.Image>.digest() -> string" {
        [Own(Opaque::Image(image))] => Str(image.digest),
    }

    /// Whether there is a digest.
    #[example = "!image('nginx:1.27').containsDigest()"]
    "<kyverno.Image>.containsDigest() -> bool" {
        [Own(Opaque::Image(image))] => Bool(!image.digest.is_empty()),
    }

    /// The digest, or else the tag.
    #[example = "image('nginx:1.27').identifier() == '1.27'"]
    "<kyverno.Image>.identifier() -> string" {
        [Own(Opaque::Image(image))] => Str(image.identifier()[1]),
    }

    /// The digest after `@`, or else the tag after `:`.
    #[example = "image('nginx:1.27').identifierWithSeparator() == ':1.27'"]
    "<kyverno.Image>.identifierWithSeparator() -> string" {
        [Own(Opaque::Image(image))] => cx.concat(&image.identifier())?,
    }

    /// What the registry has on an image, such as its `digest`, `manifest` and `config`.
    #[reads = IMAGE_DATA]
    "image.GetMetadata|image.getMetadata(string) -> dyn" {
        [Str(image)] => cx.ask(Call::ImageMetadata { image })?.into(),
    }
}

library! {
    /// In ImageValidatingPolicy. Attestors are members of `attestors`, and an attestation is one of `attestations`.
    VERIFICATION("Image verification", needs Libraries::IMAGE_VERIFY) |cx|;

    /// How many of the attestors have signed the image.
    #[reads = IMAGE_VERIFY]
    "verifyImageSignatures(string, list(dyn)) -> int" {
        [Str(image), attestors] => cx.ask(Call::VerifyImageSignatures { image, attestors: array(cx, attestors)? })?.into(),
    }

    /// How many of the attestors have signed that attestation of the image.
    #[reads = IMAGE_VERIFY]
    "verifyAttestationSignatures(string, string, list(dyn)) -> int" {
        [Str(image), Str(attestation), attestors] => {
            cx.ask(Call::VerifyAttestationSignatures { image, attestation, attestors: array(cx, attestors)? })?.into()
        },
    }

    /// The payload of an attestation that has been verified.
    #[reads = IMAGE_VERIFY]
    "extractPayload(string, string) -> dyn" {
        [Str(image), Str(attestation)] => cx.ask(Call::ExtractPayload { image, attestation })?.into(),
    }

    /// The same as `image.GetMetadata`.
    #[reads = IMAGE_DATA]
    "getImageData(string) -> dyn" {
        [Str(image)] => cx.ask(Call::ImageMetadata { image })?.into(),
    }
}

/// Here, unlike in Docker, a capital letter does not make the first segment a registry.
fn reference(text: &str) -> Result<Reference, Error> {
    let is_host = |registry: &str| registry == "localhost" || registry.contains(['.', ':']);
    let refuse = |fault| Error::Invalid(format!("could not parse reference: {text:.512}: {fault}"));
    let parsed = Reference::parse(text, DEFAULT_REGISTRY).map_err(|error| refuse(error.fault))?;
    if is_host(&parsed.registry) {
        Ok(parsed)
    } else {
        Err(refuse(Fault::Registry))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Image<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Image<'a> {
    fn parse(cx: &Activation<'a>, text: &str) -> Result<Self, Error> {
        let Reference {
            registry,
            mut path,
            tag,
            digest,
        } = reference(text)?;
        let registry = if registry == DEFAULT_REGISTRY {
            DOCKER_HUB
        } else {
            cx.text(&registry)?
        };
        if registry == DOCKER_HUB && !path.contains('/') {
            path.insert_str(0, "library/");
        }
        let tag = cx.text(&tag.unwrap_or_default())?;
        let digest = cx.text(&digest.unwrap_or_default())?;
        Ok(Self {
            registry,
            repository: cx.text(&path)?,
            tag,
            digest,
        })
    }

    /// The separator, and the digest or tag.
    fn identifier(&self) -> [&'a str; 2] {
        if self.digest.is_empty() {
            [":", self.tag]
        } else {
            ["@", self.digest]
        }
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}{}", self.registry, self.repository, self.identifier().concat())
    }
}
