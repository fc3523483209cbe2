//! `pintle oci`, against a real registry.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use pintle_sandbox::{Port, Program};

use super::Workspace;

const SCRIPT: &str = "
    pintle oci push policies -i REGISTRY/policies:v1
    pintle oci pull pulled -i REGISTRY/policies:v1 && pintle lint pulled
    pintle oci pull pulled -i REGISTRY/policies:v2
    pintle oci push resources.yaml -i REGISTRY/policies:v1
    pintle oci push policies -i REGISTRY/Policies::
";

#[test]
fn oci_pulls_what_it_pushed() {
    let port = Port::claim().unwrap();
    let address = port.address().to_string();
    let mut crane = Command::new(Program::Crane.locate().unwrap());
    let mut registry = crane.args(["registry", "serve", "--address", &address]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(registry.stderr.take().unwrap()).lines().map(Result::unwrap);
    log.find(|line| line.contains("serving on port")).unwrap();
    let transcript = Workspace::new().transcript(&SCRIPT.replace("REGISTRY", &address));
    registry.kill().and_then(|()| registry.wait()).unwrap();
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(transcript.replace(&address, "REGISTRY"));
    });
}
