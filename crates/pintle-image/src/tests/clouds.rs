//! Stand-ins for the clouds and for a TUF repository, written from their API references.
//!
//! Every test points the addresses of the node's metadata services at its stand-in as well.

use aws_lc_rs::encoding::AsDer;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use pintle_policy::signing::Root;
use pintle_value::{Value, json};
use rcgen::{PublicKeyData, SigningKey};

use super::server::{Server, sha256};
use super::signers::Signer;
use super::world::{Cluster, RUNTIME, by_key, rule};
use crate::cloud::{Cloud, aws, azure, google};
use crate::registry::Login;
use crate::{Environment, Images, Options};

/// Answers a request that holds all parts of an entry, in its head or its body, with that entry's answer.
fn stand_in(script: Vec<(Vec<&'static str>, Value)>) -> Server {
    let server = Server::start();
    server.intercept(move |asked| {
        let found = script.iter().find(|(parts, _)| {
            parts
                .iter()
                .all(|part| asked.head.contains(part) || asked.body.contains(part))
        });
        let body = |answer: &Value| {
            answer
                .as_str()
                .map_or_else(|| answer.to_string(), str::to_owned)
                .into_bytes()
        };
        Some(found.map_or((403, String::new(), Vec::new()), |(_, answer)| {
            (200, String::new(), body(answer))
        }))
    });
    server
}

/// In a variable's value, `URL` stands for the stand-in and `FILE` for a file with the given content.
fn options(server: &Server, variables: &[(&str, &str)], content: &str, folder: &tempfile::TempDir) -> Options {
    let url = format!("http://{}", server.host);
    let file = folder.path().join("file");
    std::fs::write(&file, content.replace("STAND_IN", &url)).unwrap();
    let endpoints = [
        "AWS_ENDPOINT_URL",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        "AZURE_AUTHORITY_HOST",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDKMS",
    ];
    let all = endpoints
        .map(|name| (name, "URL"))
        .into_iter()
        .chain([("GCE_METADATA_HOST", server.host.as_str())])
        .chain(variables.iter().copied());
    let filled = all.map(|(name, value)| {
        (
            name.into(),
            value.replace("URL", &url).replace("FILE", &file.display().to_string()),
        )
    });
    Options {
        environment: Environment(filled.collect()),
        ..Options::default()
    }
}

fn password(user: &str, password: &str) -> Option<Login> {
    Some(Login::Password {
        user: user.into(),
        password: password.into(),
    })
}

#[test]
fn aws_gives_keys_and_logins_to_each_kind_of_identity() {
    let signer = Signer::new();
    let folder = tempfile::tempdir().unwrap();
    let credentials = json!({"AccessKeyId": "ID", "SecretAccessKey": "s", "SessionToken": "t", "Token": "t"});
    let signed = |parts: &[&'static str]| [&["Credential=ID/", "x-amz-security-token: t"], parts].concat();
    let server = stand_in(vec![
        (
            vec!["Action=AssumeRoleWithWebIdentity", "WebIdentityToken=jwt"],
            json!({"AssumeRoleWithWebIdentityResponse": {"AssumeRoleWithWebIdentityResult": {"Credentials": credentials}}}),
        ),
        (vec!["GET /pod ", "authorization: jwt"], credentials.clone()),
        (vec!["PUT /latest/api/token"], "session".into()),
        (vec!["security-credentials/ ", "metadata-token: session"], "node".into()),
        (
            vec!["security-credentials/node", "metadata-token: session"],
            credentials,
        ),
        (
            signed(&["/eu-west-1/kms/", "TrentService.GetPublicKey", "alias/a"]),
            json!({"PublicKey": BASE64_STANDARD.encode(signer.0.subject_public_key_info())}),
        ),
        (
            signed(&["/us-east-2/ecr/", ".GetAuthorizationToken"]),
            json!({"authorizationData": [{"authorizationToken": "QVdTOnB3"}]}),
        ),
    ]);
    let image = signer.publish(&Server::start(), "1").0;
    for variables in [
        &[
            ("AWS_ACCESS_KEY_ID", "ID"),
            ("AWS_SECRET_ACCESS_KEY", "s"),
            ("AWS_SESSION_TOKEN", "t"),
        ][..],
        &[("AWS_ROLE_ARN", "role"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "FILE")],
        &[
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "URL/pod"),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "FILE"),
        ],
        &[],
    ] {
        let policy = rule("p", &by_key("awskms:///arn:aws:kms:eu-west-1:1:alias/a"));
        let cluster = Cluster::with(&[policy], options(&server, variables, "jwt\n", &folder));
        cluster.expect(&image, &["pass"]);
        let login = |host| {
            RUNTIME
                .block_on(aws::ecr_login(Cloud::new(&cluster.images), host))
                .unwrap()
        };
        assert!(login("1.dkr.ecr.us-east-2.amazonaws.com") == password("AWS", "pw"));
        assert!(login("1.dkr.ecr.us-east-2.amazonaws.com.example").is_none());
    }
}

#[test]
fn an_aws_profile_gives_keys_or_a_role() {
    let folder = tempfile::tempdir().unwrap();
    let granted = json!({"Credentials": {"AccessKeyId": "ID", "SecretAccessKey": "s", "SessionToken": "t"}});
    let server = stand_in(vec![
        (
            vec![
                "Credential=BASE/",
                "/eu-west-1/sts/",
                "Action=AssumeRole&",
                "RoleArn=arn%3Ar",
                "ExternalId=e",
            ],
            json!({"AssumeRoleResponse": {"AssumeRoleResult": granted}}),
        ),
        (
            vec!["Action=AssumeRoleWithWebIdentity", "WebIdentityToken=jwt"],
            json!({"AssumeRoleWithWebIdentityResponse": {"AssumeRoleWithWebIdentityResult": granted}}),
        ),
        (vec!["Credential=ID/", "/eu-west-1/kms/"], json!({"PublicKey": "AQ=="})),
    ]);
    let token = folder.path().join("token");
    std::fs::write(&token, "jwt\n").unwrap();
    let role = "role_arn = arn:r\nexternal_id = e";
    for (settings, expected) in [
        (
            "aws_access_key_id = ID # ours\nAWS_SECRET_ACCESS_KEY=s\ns3 =\n  region = other",
            None,
        ),
        (&format!("{role}\nsource_profile = base"), None),
        (
            &format!("{role}\nsource_profile = work\naws_access_key_id = BASE\naws_secret_access_key = s"),
            None,
        ),
        (&format!("{role}\nweb_identity_token_file = {}", token.display()), None),
        (
            r#"credential_process = echo '{"Version": 1, "AccessKeyId": "ID", "SecretAccessKey": "s"}'"#,
            None,
        ),
        (
            &format!("{role}\nsource_profile = work"),
            Some("the AWS profile \"work\": its source profiles form a circle"),
        ),
        (
            &format!("{role}\nsource_profile = absent"),
            Some("there is no profile \"absent\""),
        ),
        ("sso_account_id = 1", Some("aws configure export-credentials")),
    ] {
        let base = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = s";
        let config = format!("; mine\n[profile work]\nregion = eu-west-1\n{settings}\n\n{base}");
        let variables = [("AWS_CONFIG_FILE", "FILE"), ("AWS_PROFILE", "work")];
        let images = Images::new(options(&server, &variables, &config, &folder));
        match (
            RUNTIME.block_on(aws::public_key(Cloud::new(&images), "/alias/a")),
            expected,
        ) {
            (Ok(key), None) => assert_eq!(key, [1]),
            (Err(error), Some(expected)) if error.to_string().contains(expected) => {}
            (found, _) => panic!("{settings}: {found:?}"),
        }
    }
}

#[test]
fn a_cloud_that_throttles_gives_an_error_and_one_that_refuses_a_failure() {
    let server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    let image = Signer::new().publish(&Server::start(), "1").0;
    let variables = [
        ("AWS_ACCESS_KEY_ID", "ID"),
        ("AWS_SECRET_ACCESS_KEY", "s"),
        ("AWS_REGION", "eu-west-1"),
    ];
    let cluster = Cluster::with(
        &[rule("p", &by_key("awskms:///k"))],
        options(&server, &variables, "", &folder),
    );
    for (status, body, expected) in [
        (400, json!({"__type": "ThrottlingException"}), "error"),
        (400, json!({"Error": {"Code": "Throttling"}}), "error"),
        (
            403,
            json!({"error": {"errors": [{"reason": "rateLimitExceeded"}]}}),
            "error",
        ),
        (400, json!({"__type": "AccessDeniedException"}), "fail"),
    ] {
        server.intercept(move |_| Some((status, String::new(), body.to_string().into())));
        cluster.expect(&image, &[expected, &status.to_string()]);
    }
}

#[test]
fn google_trades_an_external_identity() {
    let folder = tempfile::tempdir().unwrap();
    let server = stand_in(vec![
        (vec!["GET /subject", "x-key: k"], json!({"id": "jwt"})),
        (
            vec!["POST /sts", "token-exchange", "audience=pool", "subject_token=jwt"],
            json!({"access_token": "t"}),
        ),
        (
            vec![
                "POST /sts",
                "GetCallerIdentity",
                "x-goog-cloud-target-resource",
                "eu-west-1%252Fsts",
            ],
            json!({"access_token": "t"}),
        ),
        (
            vec!["POST /impersonate", "Bearer t", "cloud-platform"],
            json!({"accessToken": "other"}),
        ),
    ]);
    let token = folder.path().join("token");
    std::fs::write(&token, "jwt\n").unwrap();
    let format = json!({"type": "json", "subject_token_field_name": "id"});
    let caller = "STAND_IN/{region}?Action=GetCallerIdentity&Version=2011-06-15";
    for (source, impersonation, expected) in [
        (json!({"file": token}), None, "t"),
        (
            json!({"url": "STAND_IN/subject", "headers": {"x-key": "k"}, "format": format}),
            Some("STAND_IN/impersonate"),
            "other",
        ),
        (
            json!({"environment_id": "aws1", "regional_cred_verification_url": caller}),
            None,
            "t",
        ),
    ] {
        let file = json!({
            "type": "external_account", "audience": "pool", "token_url": "STAND_IN/sts",
            "credential_source": source, "service_account_impersonation_url": impersonation,
        });
        let variables = [
            ("GOOGLE_APPLICATION_CREDENTIALS", "FILE"),
            ("AWS_ACCESS_KEY_ID", "ID"),
            ("AWS_SECRET_ACCESS_KEY", "s"),
            ("AWS_REGION", "eu-west-1"),
        ];
        let images = Images::new(options(&server, &variables, &file.to_string(), &folder));
        let login = RUNTIME
            .block_on(google::gcr_login(Cloud::new(&images), "gcr.io"))
            .unwrap();
        assert!(login == password("oauth2accesstoken", expected), "{source}");
    }
}

#[test]
fn google_gives_keys_and_logins_to_a_key_file_and_to_a_workload() {
    let signer = Signer::new();
    let folder = tempfile::tempdir().unwrap();
    let server = stand_in(vec![
        (
            vec!["/service-accounts/default/token", "metadata-flavor: Google"],
            json!({"access_token": "t"}),
        ),
        (
            vec!["POST /token", "jwt-bearer&assertion=ey"],
            json!({"access_token": "t"}),
        ),
        (
            vec!["/k/cryptoKeyVersions?filter=state%3DENABLED", "Bearer t"],
            json!({"cryptoKeyVersions": [{"name": "k/9"}, {"name": "k/10"}]}),
        ),
        (
            vec!["/k/cryptoKeyVersions/10/publicKey", "Bearer t"],
            json!({"pem": signer.pem()}),
        ),
    ]);
    let private = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let private = pem::encode(&pem::Pem::new("PRIVATE KEY", private.as_der().unwrap().as_ref()));
    let file = json!({"type": "service_account", "token_uri": "STAND_IN/token", "private_key": private}).to_string();
    let image = signer.publish(&Server::start(), "1").0;
    for (variables, version) in [
        (&[("GOOGLE_APPLICATION_CREDENTIALS", "FILE")][..], "/versions/10"),
        (&[], ""),
    ] {
        let policy = rule(
            "p",
            &by_key(&format!(
                "gcpkms://projects/p/locations/l/keyRings/r/cryptoKeys/k{version}"
            )),
        );
        let cluster = Cluster::with(&[policy], options(&server, variables, &file, &folder));
        cluster.expect(&image, &["pass"]);
        let login = |host| {
            RUNTIME
                .block_on(google::gcr_login(Cloud::new(&cluster.images), host))
                .unwrap()
        };
        assert!(login("europe-docker.pkg.dev") == password("oauth2accesstoken", "t"));
        assert!(login("notgcr.io").is_none());
    }
}

#[test]
fn azure_gives_keys_and_logins_to_each_kind_of_identity() {
    let signer = Signer::new();
    let folder = tempfile::tempdir().unwrap();
    let [x, y] = [1..33, 33..65].map(|half| BASE64_URL_SAFE_NO_PAD.encode(&signer.0.public_key_raw()[half]));
    let server = stand_in(vec![
        (
            vec!["POST /tenant/oauth2/v2.0/token", "client_assertion=jwt"],
            json!({"access_token": "t"}),
        ),
        (
            vec!["POST /tenant/oauth2/v2.0/token", "client_secret=s"],
            json!({"access_token": "t"}),
        ),
        (
            vec!["/metadata/identity/oauth2/token", "metadata: true"],
            json!({"access_token": "t"}),
        ),
        (
            vec!["/keys/k?api-version=", "Bearer t"],
            json!({"key": {"kty": "EC", "crv": "P-256", "x": x, "y": y}}),
        ),
        (
            vec!["POST /oauth2/exchange", "access_token=t"],
            json!({"refresh_token": "r"}),
        ),
    ]);
    let url = format!("http://{}", server.host);
    for variable in [
        ("AZURE_FEDERATED_TOKEN_FILE", "FILE"),
        ("AZURE_CLIENT_SECRET", "s"),
        ("AZURE_CLIENT_ID", "node"),
    ] {
        let images = Images::new(options(
            &server,
            &[("AZURE_TENANT_ID", "tenant"), variable],
            "jwt",
            &folder,
        ));
        let cloud = Cloud::new(&images);
        assert_eq!(
            RUNTIME
                .block_on(azure::key_vault_key(cloud, &format!("{url}/keys/k"), "r"))
                .unwrap(),
            signer.0.subject_public_key_info()
        );
        assert!(RUNTIME.block_on(azure::acr_exchange(cloud, &url, "s")).unwrap() == Login::Refresh("r".into()));
        assert!(
            RUNTIME
                .block_on(azure::public_key(cloud, &format!("{}/k", server.host)))
                .unwrap_err()
                .to_string()
                .starts_with("expected azurekms://")
        );
    }
}

#[test]
fn a_trusted_root_comes_through_tuf() {
    let server = Server::start();
    let key = Signer::new();
    let target = r#"{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;
    // Members are written in order, so that only line breaks stand between this JSON and its canonical form.
    let canonical = |value: &Value| value.to_string().replace("\\n", "\n").replace("\\r", "\r").into_bytes();
    let public = json!({"keytype": "ecdsa", "keyval": {"public": key.pem()}, "scheme": "ecdsa-sha2-nistp256"});
    let hash = |bytes: &[u8]| sha256(bytes).replace("sha256:", "");
    let id = hash(&canonical(&public));
    let publish = |role: &str, fields: Value, by: &Signer| {
        let common = json!({"_type": role, "expires": "2999-01-01T00:00:00Z", "spec_version": "1.0", "version": 1});
        let mut members: Vec<_> = common
            .entries()
            .chain(fields.entries())
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        members.sort_by(|left, right| left.0.cmp(&right.0));
        let signed = Value::object(members);
        let file = json!({"signatures": [{"keyid": id, "sig": hex::encode(by.0.sign(&canonical(&signed)).unwrap())}], "signed": signed});
        server.put(&format!("/{role}.json"), file.to_string());
        file.to_string()
    };
    let roles = Value::object(
        ["root", "snapshot", "targets", "timestamp"].map(|role| (role, json!({"keyids": [id], "threshold": 1}))),
    );
    let first = publish(
        "root",
        json!({"consistent_snapshot": false, "keys": Value::object([(id.as_str(), public)]), "roles": roles}),
        &key,
    );
    publish("timestamp", json!({"meta": {"snapshot.json": {"version": 1}}}), &key);
    publish("snapshot", json!({"meta": {"targets.json": {"version": 1}}}), &key);
    server.put("/targets/trusted_root.json", target);
    let targets = json!({"targets": {"trusted_root.json": {"hashes": {"sha256": hash(target.as_bytes())}, "length": target.len()}}});
    let image = key.publish(&server, "1").0;
    let root = Root::Tuf {
        mirror: format!("http://{}", server.host).into(),
        path: "".into(),
        data: first.into(),
    };
    let cluster = Cluster::with(
        &[rule("p", "attestors: [{entries: [{keyless: {}}]}]")],
        Options {
            root,
            ..Options::default()
        },
    );
    publish("targets", targets.clone(), &Signer::new());
    cluster.expect(&image, &["error", "the trusted root could not be fetched"]);
    publish("targets", targets, &key);
    cluster.expect(&image, &["fail", "no certificate found on signature"]);
    assert!(server.take_log().contains(&"/targets/trusted_root.json".to_owned()));
}
