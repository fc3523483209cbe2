use super::{Workspace, transcripts};

transcripts! {
    fix_updates_a_policy: "
        pintle apply old -r resources.yaml
        pintle fix policy old --save
        pintle fix policy old
        pintle apply old -r resources.yaml
    ";
    fix_keeps_comments_and_layout: "
        pintle lint fix/layouts.yaml --fix; cat fix/layouts.yaml
    ";
    fix_keeps_what_a_policy_enforces: "
        pintle fix policy fix/actions.yaml
    ";
    fix_updates_a_test: "
        pintle test tests/old 2>&1 | grep '^warning\\|Summary'
        echo '# Mind this.' >> tests/old/kyverno-test.yaml; pintle fix test tests/old --save --compress
        pintle test tests/old 2>&1 | grep '^warning\\|Summary'
    ";
    fix_drops_comments_only_by_force: "
        pintle fix policy fix/merged.yaml --save
        pintle fix policy fix/merged.yaml --save --force
    ";
    fix_reports_bad_input: "
        pintle fix policy absent
        printf 'a: [' > broken.yaml; pintle fix test broken.yaml --save
        pintle fix policy - --save < old/policy.yaml
    ";
}

#[test]
fn line_endings_are_kept() {
    let workspace = Workspace::new();
    workspace.run(r"sed 's/$/\r/' fix/layouts.yaml > fix/windows.yaml; pintle lint fix --fix");
    assert_eq!(
        workspace.run("cat fix/windows.yaml"),
        workspace.run(r"sed 's/$/\r/' fix/layouts.yaml")
    );
}
