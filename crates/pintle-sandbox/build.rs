//! Asks conda's own library where conda-forge is. Doing so here keeps that library out of the binary.

use rattler_conda_types::{Channel, ChannelConfig, Subdir};

fn main() {
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(".".into()));
    println!("cargo::rustc-env=CONDA_FORGE={}", channel.platform_url(Subdir::Linux64));
    println!("cargo::rerun-if-changed=build.rs");
}
