//! Generated copies, and restarts of workloads.

use anyhow::Result;
use pintle_sandbox::Sandbox;
use pintle_value::json;

use crate::bench::growth::server::create;
use crate::bench::restart::{self, Method, Workloads};

const SOURCE: &str = include_str!("../../../../examples/copy-secret/source.yaml");
const POLICY: &str = include_str!("../../../../examples/copy-secret/policy.yaml");
const COPIES: &str = "/api/v1/secrets?fieldSelector=metadata.name=registry,metadata.namespace!=platform";
const EXISTING_NAMESPACES: usize = 250;
const NAMESPACES: usize = 300;
const CHANGES: usize = 4;
const EDITED_COPIES: usize = 10;
const DEPLOYMENTS: usize = 25;

/// Copies a Secret into existing and new namespaces, changes it, and edits some copies.
pub(super) fn copy(sandbox: &Sandbox) -> Result<()> {
    let namespace = |number| {
        let namespace = json!({ "metadata": { "name": format!("team-{number}") } });
        ("/api/v1/namespaces".to_owned(), namespace)
    };
    let source = "/api/v1/namespaces/platform/secrets/registry";
    let set_token =
        |path: &str, token: &str| sandbox.call("PATCH", path, Some(&json!({ "stringData": { "token": token } })));
    let wait_for_copies = || {
        let source = sandbox.call("GET", source, None)?;
        sandbox.wait_for(COPIES, |list| {
            let copies = list["items"].items();
            copies.len() == NAMESPACES && copies.iter().all(|copy| copy["data"] == source["data"])
        })
    };
    create(sandbox, 0..EXISTING_NAMESPACES, namespace)?;
    sandbox.load(SOURCE)?;
    sandbox.load(POLICY)?;
    create(sandbox, EXISTING_NAMESPACES..NAMESPACES, namespace)?;
    wait_for_copies()?;
    for change in 0..CHANGES {
        set_token(source, &change.to_string())?;
        wait_for_copies()?;
    }
    for number in 0..EDITED_COPIES {
        set_token(&format!("/api/v1/namespaces/team-{number}/secrets/registry"), "edited")?;
    }
    wait_for_copies()?;
    Ok(())
}

pub(super) fn restart(sandbox: &Sandbox) -> Result<()> {
    sandbox.load(restart::POLICY)?;
    for method in [Method::Policy, Method::Annotation] {
        let mut workloads = Workloads::create(sandbox, method, DEPLOYMENTS)?;
        workloads.wait_until_followed()?;
        for _ in 1..DEPLOYMENTS {
            workloads.restart_next()?;
        }
    }
    Ok(())
}
