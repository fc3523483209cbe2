//! `imageExtractors`: where a kind other than a Pod or its controllers keeps its images.

use std::collections::BTreeMap;

use pintle_api::classic::ImageExtractor;
use pintle_value::{Path, Str};

use super::compiler::Compiler;
use super::template::{self, Query};

#[derive(Clone, Debug)]
pub struct Extractor {
    pub kind: Str,
    /// The member of the `images` variable that it fills.
    pub group: Str,
    /// Leads to the maps that hold the images; `*` stands for every entry of a list or a map.
    pub path: Box<[Str]>,
    /// The field of such a map that names its image. Without one, the image's JSON Pointer does.
    pub key: Option<Str>,
    /// Of the list at the last `*`, only the elements whose `key` has this value are taken.
    pub filter: Option<Str>,
    /// The field that holds the image.
    pub field: Str,
    pub projection: Option<Query>,
}

pub(super) fn compile_extractors(
    compiler: &mut Compiler<'_>,
    source: &BTreeMap<Str, Vec<ImageExtractor>>,
    path: &Path,
) -> Box<[Extractor]> {
    let all = source
        .iter()
        .flat_map(|(kind, list)| list.iter().enumerate().map(move |entry| (kind, entry)));
    let compiled = all.filter_map(|(kind, (index, extractor))| {
        let path = path.key(kind.clone()).index(index);
        let given = |text: &Str| Some(text.clone()).filter(|text| !text.is_empty());
        let mut steps: Vec<_> = extractor
            .path
            .split('/')
            .filter_map(|step| given(&step.trim().into()))
            .collect();
        let Some(field) = given(&extractor.value).or_else(|| steps.pop()) else {
            compiler.problems.error(&path.key("path"), "the path names no field");
            return None;
        };
        if !extractor.filter.is_empty() && extractor.key.is_empty() {
            compiler.problems.error(
                &path.key("filter"),
                "a filter needs a key, which names the field to compare",
            );
            return None;
        }
        Some(Extractor {
            kind: kind.clone(),
            group: given(&extractor.name).unwrap_or(Str::new_static("custom")),
            path: steps.into(),
            key: given(&extractor.key),
            filter: given(&extractor.filter),
            field,
            projection: template::compile_projection(compiler, &extractor.jmes_path, &path.key("jmesPath")),
        })
    });
    compiled.collect()
}
