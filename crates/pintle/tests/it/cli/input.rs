use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use super::{Workspace, transcripts};

transcripts! {
    a_bad_resource_does_not_hide_the_others: "
        pintle apply policies/pin-image.yaml -r bad/resources.yaml
        pintle apply policies/pin-image.yaml -r bad/resources.yaml --continue-on-error=false
    ";
    a_bad_policy_does_not_hide_the_others: "
        pintle apply bad/policies.yaml policies/pin-image.yaml -r resources.yaml
    ";
    slips_that_are_hard_to_see_are_named: r"
        printf 'apiVersion:\302\240v1\nkind: Pod\n' | pintle jp query kind
        printf 'a: 1\r---\rb: 2\r' | pintle jp query a
        sed 's/kind: Pod/kind: POD/' resources.yaml | pintle apply policies/defaults.yaml -r - >/dev/null
        pintle apply policies -r /dev/null
    ";
    missing_inputs_are_named: "
        pintle apply policies -r absent.yaml
        pintle apply resources.yaml -r resources.yaml
        printf 'kind: caf\\351' | pintle apply policies -r -
    ";
    policies_and_tests_come_from_git: "
        git init -q -b main . && git add policies tests resources.yaml && git -c user.name=a -c user.email=a@b commit -qm a && git clone -q --bare . r.git
        pintle apply file://$PWD/r.git/policies -b main -r resources.yaml | tail -1
        pintle test file://$PWD/r.git/tests/passing -b main | grep Summary
        pintle test file://$PWD/r.git/absent >said 2>&1; head -1 said
    ";
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let workspace = Workspace::new();
    let result = |rewrite| {
        workspace.run(&format!(
            "({rewrite}) < resources.yaml > saved.yaml; pintle apply policies -r saved.yaml"
        ))
    };
    let rewrites = [
        r"sed 's/$/\r/'",
        r"printf '\357\273\277'; cat",
        r"printf '\377\376'; iconv -t UTF-16LE",
        r"printf -- '---\n# Source: a.yaml\n---\n'; cat; printf -- '---\n\n'",
        r"pintle jp query -c @ | grep -v '^#'",
        r"echo 'kind: List'; echo 'items:'; pintle jp query -c @ | sed -n 's/^{/- {/p'",
    ];
    let expected = result("cat");
    assert!(expected.contains("to 3 resource(s)"), "{expected}");
    for rewrite in rewrites {
        assert_eq!(result(rewrite), expected, "{rewrite}");
    }
}

#[test]
fn a_policy_comes_from_a_url() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let head: Vec<_> = BufReader::new(&connection)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let status = if head[0].contains("/pin.yaml") {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let body = include_str!("../../fixtures/cli/policies/pin-image.yaml");
            write!(
                connection,
                "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    let apply = |path| {
        Workspace::new().run(&format!(
            "pintle apply http://me:secret@{address}/{path} -r resources.yaml"
        ))
    };
    assert!(apply("pin.yaml").contains("pass: 1, fail: 1"));
    let missing = apply("absent.yaml");
    assert!(
        missing.contains("404 Not Found") && !missing.contains("secret"),
        "{missing}"
    );
}

/// The line that starts with `summary`, before and after an edit of a file.
fn watch(command: &str, summary: &str, edit: &str, file: &str) -> [String; 2] {
    let workspace = Workspace::new();
    let mut watcher = workspace
        .shell(&format!("exec pintle {command} --watch"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut next_summary = || lines.find(|line| line.starts_with(summary)).unwrap();
    let before = next_summary();
    workspace.run(&format!("sed '{edit}' {file} > new && mv new {file}"));
    let after = next_summary();
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    [before, after]
}

#[test]
fn watch_runs_again_when_a_file_changes() {
    let pin = "s/shell:latest/shell:1/";
    let [before, after] = watch("test tests/passing", "Test Summary", pin, "resources.yaml");
    assert!(
        before.ends_with("and 0 tests failed") && after.ends_with("and 2 tests failed"),
        "{before}\n{after}"
    );
    let [before, after] = watch(
        "apply policies/pin-image.yaml -r resources.yaml",
        "pass:",
        pin,
        "resources.yaml",
    );
    assert!(
        before.starts_with("pass: 1, fail: 1") && after.starts_with("pass: 2, fail: 0"),
        "{before}\n{after}"
    );
    let [before, after] = watch(
        "lint policies",
        "Checked",
        "s/- image:/- imag:/",
        "policies/pin-image.yaml",
    );
    assert!(
        before.ends_with("0 warnings") && after.ends_with("1 warning"),
        "{before}\n{after}"
    );
}
