//! Image patterns that an image can get past by being named with a digest alone.

use pintle_value::{Path, Value, Wildcard};

use crate::{Lint, WrittenRule};

/// `app:*` does not match `app@sha256:...`, so such an image is not verified.
pub(crate) fn check(written: &WrittenRule<'_>) -> Vec<Lint> {
    let WrittenRule { at, source, origin, .. } = written;
    let mut lints = Vec::new();
    for patterns in pattern_lists(source, at) {
        for (path, pattern) in &patterns {
            let Some(repository) = repository_before_tag(pattern) else {
                continue;
            };
            let by_digest = format!("{repository}@sha256:0");
            if patterns.iter().any(|(_, other)| Wildcard::test(other, &by_digest)) {
                continue;
            }
            let message = format!("{pattern} does not match {repository}@DIGEST, which is then not verified");
            let warning = origin.error(path, message).into_warning();
            lints.push((
                "digest-not-matched",
                warning.hint(Some(format!("add \"{repository}@*\""))),
            ));
        }
    }
    lints
}

/// The patterns of each `verifyImages` entry, and the globs of an ImageValidatingPolicy.
fn pattern_lists<'a>(source: &'a Value, at: &Path) -> Vec<Vec<(Path, &'a str)>> {
    let items = |holder: &'a Value, at: &Path, key: &str| -> Vec<(Path, &'a Value)> {
        holder[key]
            .items()
            .iter()
            .enumerate()
            .map(|(index, item)| (at.key(key).index(index), item))
            .collect()
    };
    let entries = items(source, at, "verifyImages").into_iter().map(|(at, entry)| {
        items(entry, &at, "imageReferences")
            .into_iter()
            .chain([(at.key("image"), &entry["image"])])
            .collect()
    });
    let globs = items(source, at, "matchImageReferences")
        .into_iter()
        .map(|(at, it)| (at.key("glob"), &it["glob"]));
    let texts = |list: Vec<(Path, &'a Value)>| {
        list.into_iter()
            .filter_map(|(at, it)| Some((at, it.as_str()?)))
            .collect()
    };
    entries.chain([globs.collect()]).map(texts).collect()
}

/// What stands before the tag, if the pattern asks for one. A colon before the last slash belongs to a port.
fn repository_before_tag(pattern: &str) -> Option<&str> {
    let (repository, tag) = pattern.rsplit_once(':')?;
    (!tag.contains('/') && !pattern.contains('@')).then_some(repository)
}
