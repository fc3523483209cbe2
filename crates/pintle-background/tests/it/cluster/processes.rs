//! Starting and killing Pintle's roles.

use std::sync::Arc;

use pintle_background::{Handover, Notice, Recorder};
use pintle_memory_server::Connection;
use tokio_util::task::AbortOnDropHandle;

use super::roles::{self, Observer};
use super::{ADMISSION, BACKGROUND, CACHES, CLEANUP, Cluster, kinds};

/// What the roles of one replica share. It is killed when the last of them is.
pub(super) struct Process {
    caches: pintle_cluster::Cluster,
    handover: Handover,
    _connection: Open,
}

/// A connection that is closed when it is dropped.
struct Open(Connection);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(super) struct Webhook {
    pub(super) recorder: Recorder,
    pub(super) view: pintle_cluster::Cluster,
    /// Whether a leader that starts runs in this process.
    hosts_leader: bool,
    process: Arc<Process>,
    _connection: Open,
}

/// A role that runs until this is dropped.
pub(crate) struct Running {
    _task: AbortOnDropHandle<()>,
    _connection: Open,
    _process: Arc<Process>,
}

impl Cluster {
    /// Starts a new process. With `hosts_leader`, the leaders that start later run in it too.
    pub(crate) fn start_webhook(self: &Arc<Self>, hosts_leader: bool) {
        let process = self.start_process();
        let (view, _connection) = self.connect(&process, ADMISSION);
        let options = self.options.lock().clone();
        let handover = process.handover.clone();
        let recorder = roles::recorder(view.clone(), options, self.observer(), handover);
        self.webhook.lock().replace(Webhook {
            recorder,
            view,
            hosts_leader,
            process,
            _connection,
        });
    }

    /// Kills the leader that runs, if any.
    pub(crate) fn start_leader(self: &Arc<Self>) {
        let host = self
            .webhook
            .lock()
            .as_ref()
            .filter(|it| it.hosts_leader)
            .map(|it| Arc::clone(&it.process));
        let process = host.unwrap_or_else(|| self.start_process());
        let (view, _connection) = self.connect(&process, BACKGROUND);
        let work = roles::background(
            view,
            self.options.lock().clone(),
            self.observer(),
            process.handover.clone(),
        );
        let _task = AbortOnDropHandle::new(tokio::spawn(work));
        self.leader.lock().replace(Running {
            _task,
            _connection,
            _process: process,
        });
    }

    pub(crate) fn start_cleanup(self: &Arc<Self>) -> Running {
        let _process = self.start_process();
        let (view, _connection) = self.connect(&_process, CLEANUP);
        let work = roles::cleanup(view, self.options.lock().clone(), self.observer());
        Running {
            _task: AbortOnDropHandle::new(tokio::spawn(work)),
            _connection,
            _process,
        }
    }

    /// Starts whichever of the two is not running.
    pub(crate) fn revive(self: &Arc<Self>, one_process: bool) {
        if self.webhook.lock().is_none() {
            self.start_webhook(one_process);
        }
        if self.leader.lock().is_none() {
            self.start_leader();
        }
    }

    pub(crate) fn kill_webhook(&self) {
        self.webhook.lock().take();
    }

    pub(crate) fn kill_leader(&self) {
        self.leader.lock().take();
    }

    fn start_process(self: &Arc<Self>) -> Arc<Process> {
        let connection = Connection::new(self.clone(), CACHES);
        let options = pintle_cluster::Options {
            exceptions: self.exceptions.lock().clone(),
            kinds: kinds::POLICIES.to_vec(),
            ..Default::default()
        };
        let caches = pintle_cluster::Cluster::start(connection.client(), options);
        Arc::new(Process {
            caches,
            handover: Handover::default(),
            _connection: Open(connection),
        })
    }

    fn connect(self: &Arc<Self>, process: &Process, user: &str) -> (pintle_cluster::Cluster, Open) {
        let connection = Connection::new(self.clone(), user);
        (process.caches.with_client(connection.client()), Open(connection))
    }

    fn observer(&self) -> Observer {
        let failures = Arc::clone(&self.failures);
        let stuck = Arc::clone(&self.stuck);
        Arc::new(move |notice| match notice {
            Notice::Failed { error, .. } => failures.lock().push(error.to_string()),
            Notice::Problem { problem, .. } => stuck.lock().push((*problem.object).clone()),
            _ => {}
        })
    }
}
