//! Reading a command line as Go's `flag` package does, which is what users' charts and manifests hold.

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use super::flags::Flags;

/// Kyverno's flags that configure something that Pintle does not have. They are accepted, and named in a warning.
const INERT: &str = "\
    add_dir_header alsologtostderr log_backtrace_at log_dir log_file log_file_max_size logtostderr one_output \
    skip_headers skip_log_headers stderrthreshold vmodule loggingtsFormat disableLogColor \
    profile profileAddress profilePort controllerRuntimeMetricsAddress automaxprocs autoMemLimit autoMemLimitRatio \
    crdWatcher leaderElectionRetryPeriod autogenV2 enableGlobalContext autoDeleteWebhooks \
    webhookRegistrationTimeout maxAuditWorkers maxAuditCapacity maxBackgroundReports \
    aggregationWorkers reportsChunkSize reportsCRDsSanityChecks \
    metricsTLSKeyAlgorithm metricsRenewBefore protectGenerationLabels \
    alsologtostderrthreshold legacy_stderr_threshold_behavior";

/// The flags, and the names of those given that have no effect. A name in [`INERT`] that [`Flags`] has is not inert.
pub(super) fn parse(words: Vec<String>) -> Result<(Flags, Vec<&'static str>), clap::Error> {
    let command = Flags::command().mut_args(accept_switch_value);
    let is_declared = |name: &&str| command.get_arguments().any(|arg| arg.get_long() == Some(name));
    let inert: Vec<_> = INERT.split_whitespace().filter(|name| !is_declared(name)).collect();
    let hidden = inert
        .iter()
        .map(|name| Arg::new(name).long(name).hide(true).num_args(0..=1));
    let matches = command
        .args(hidden)
        .try_get_matches_from(words.into_iter().map(with_two_dashes))?;
    let given = inert
        .into_iter()
        .filter(|name| matches.value_source(name) == Some(ValueSource::CommandLine));
    Ok((Flags::from_arg_matches(&matches)?, given.collect()))
}

fn accept_switch_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = if arg.get_default_values().is_empty() {
        arg.default_value("false")
    } else {
        arg
    };
    let arg = arg
        .action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL");
    arg.num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .hide_possible_values(true)
}

fn with_two_dashes(word: String) -> String {
    let is_flag = word
        .strip_prefix('-')
        .is_some_and(|name| name != "h" && name.starts_with(char::is_alphabetic));
    if is_flag { format!("-{word}") } else { word }
}

#[cfg(test)]
mod tests {
    use super::super::flags::Role;
    use super::*;

    fn read(line: &str) -> Result<(Flags, Vec<&'static str>), clap::Error> {
        parse(line.split(' ').map(String::from).collect())
    }

    #[test]
    fn flags_are_read_as_go_reads_them() {
        let line = "-v=4 -dumpPayload --autoUpdateWebhooks=false -webhookTimeout 5 --roles=reports --roles=cleanup \
            --servicePort=1 --servicePort=2 --profilePort=1 -logtostderr --renewBefore=1h30m --omitEvents=";
        let (flags, inert) = read(line).unwrap();
        let admission = flags.admission;
        assert_eq!((flags.monitoring.verbosity, flags.roles), (4, vec![Role::Cleanup]));
        assert!(admission.dump_payload && !admission.auto_update_webhooks && !admission.exclude_bootstrap_resources);
        assert_eq!(
            (
                admission.webhook_timeout,
                admission.service_port,
                admission.renew_before.as_secs()
            ),
            (5, 2, 5400)
        );
        assert_eq!(inert, ["logtostderr", "profilePort"]);
    }

    #[test]
    fn a_misspelt_flag_is_refused_with_the_right_one() {
        assert!(
            read("--webhookTimout=3")
                .unwrap_err()
                .to_string()
                .contains("--webhookTimeout")
        );
    }
}
