//! An HTTP server on loopback that stands in for a registry or a cloud.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use pintle_value::{Value, json};

const TLS_HANDSHAKE: u8 = 0x16;
/// In place of a status: close the connection without an answer.
pub(crate) const HANG_UP: u16 = 0;

pub(crate) struct ReceivedRequest {
    /// With its query.
    pub(crate) path: String,
    /// The request line and the headers, whose names are in lower case.
    pub(crate) head: String,
    pub(crate) bytes: Vec<u8>,
    /// The same as text.
    pub(crate) body: String,
}

/// A status, header lines and a body.
pub(crate) type Reply = (u16, String, Vec<u8>);
type Hook = Arc<dyn Fn(&ReceivedRequest) -> Option<Reply> + Send + Sync>;

#[derive(Default)]
struct State {
    routes: HashMap<String, Vec<u8>>,
    hook: Option<Hook>,
    log: Vec<String>,
}

/// Serves what it has been given, and lives as long as the process.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) host: String,
    state: Arc<Mutex<State>>,
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            host: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let serving = server.clone();
        std::thread::spawn(move || {
            for (stream, server) in listener.incoming().flatten().zip(std::iter::repeat(serving)) {
                std::thread::spawn(move || server.serve(stream));
            }
        });
        server
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(&stream);
        reader
            .fill_buf()
            .ok()?
            .first()
            .filter(|first| **first != TLS_HANDSHAKE)?;
        let head: Vec<_> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut bytes = Vec::new();
        reader.take(length.unwrap_or(0)).read_to_end(&mut bytes).ok()?;
        let body = String::from_utf8_lossy(&bytes).into_owned();
        let asked = ReceivedRequest {
            path: head.first()?.split(' ').nth(1)?.into(),
            head: head.join("\n"),
            bytes,
            body,
        };
        self.state.lock().log.push(asked.path.clone());
        let hook = self.state.lock().hook.clone();
        let (status, headers, body) = hook.and_then(|hook| hook(&asked)).unwrap_or_else(|| {
            let found = self.state.lock().routes.get(&asked.path).cloned();
            found.map_or((404, String::new(), Vec::new()), |it| {
                (200, format!("docker-content-digest: {}\r\n", sha256(&it)), it)
            })
        });
        if status == HANG_UP {
            return None;
        }
        write!(
            stream,
            "HTTP/1.1 {status} \r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )
        .ok()?;
        stream
            .write_all(if asked.head.starts_with("HEAD") { &[] } else { &body })
            .ok()
    }

    /// Sees each request first, and may answer it.
    pub(crate) fn intercept(&self, hook: impl Fn(&ReceivedRequest) -> Option<Reply> + Send + Sync + 'static) {
        self.state.lock().hook = Some(Arc::new(hook));
    }

    /// The paths that were asked for since the last call.
    pub(crate) fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().log)
    }

    pub(crate) fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().routes.insert(path.into(), content.into());
    }

    /// Stores a blob in the repository `app`, and gives its descriptor.
    pub(crate) fn layer(&self, media_type: &str, content: &[u8], annotations: Value) -> Value {
        self.put(&format!("/v2/app/blobs/{}", sha256(content)), content);
        json!({"mediaType": media_type, "digest": sha256(content), "annotations": annotations})
    }

    /// Stores a manifest, and gives its digest.
    pub(crate) fn manifest(&self, tag: &str, manifest: &Value) -> String {
        let digest = sha256(manifest.to_string().as_bytes());
        [tag, &digest]
            .iter()
            .for_each(|name| self.put(&format!("/v2/app/manifests/{name}"), manifest.to_string()));
        digest
    }

    /// Stores an image whose user is its tag, and gives its digest.
    pub(crate) fn image(&self, tag: &str) -> String {
        let config = self.layer(
            "config",
            json!({"config": {"User": tag}}).to_string().as_bytes(),
            Value::Null,
        );
        self.manifest(tag, &json!({"config": config}))
    }

    /// Stores layers under the tag for the signatures (`sig`) or attestations (`att`) of an image.
    pub(crate) fn attach(&self, digest: &str, kind: &str, layers: &[Value]) {
        self.manifest(
            &format!("{}.{kind}", digest.replace(':', "-")),
            &json!({"layers": layers}),
        );
    }

    /// Makes an artifact the only referrer of its type that `subject` has, and gives its digest.
    pub(crate) fn refer(&self, subject: &str, artifact_type: &str, layer: Value) -> String {
        let digest = self.manifest(
            "-",
            &json!({"artifactType": artifact_type, "layers": [layer], "subject": {"digest": subject}}),
        );
        let path = format!("/v2/app/referrers/{subject}");
        let index = self
            .state
            .lock()
            .routes
            .get(&path)
            .map(|index| json::parse(index).unwrap())
            .unwrap_or_default();
        let mut listed = index["manifests"].items().to_vec();
        listed.retain(|other| other["artifactType"] != artifact_type);
        listed.push(json!({"digest": digest, "artifactType": artifact_type}));
        self.put(&path, json!({"manifests": listed}).to_string());
        digest
    }
}
