//! What users do, and what goes wrong. A step that makes no sense in the state at hand does nothing.

use std::time::Duration;

use pintle_background::Id;
use pintle_cluster::client::Deletion;
use pintle_memory_server::{Scope, merge};
use pintle_value::{Value, json};
use tokio::time::sleep;

use super::policies::{NEVER_STORED, Rule, SOURCES, Spec, Trigger, token};
use super::run::Run;
use crate::cluster::{BACKGROUND, Crash, HOME, KEY, api, id, object};

#[derive(Clone, Debug)]
pub(super) enum Step {
    Trigger(Trigger, Edit),
    /// A later webhook refuses the write, after ours has allowed it.
    Refused(Trigger, Edit),
    DryRun(Trigger, Edit),
    Source(usize, Edit),
    /// Makes a source again with another type, or immutable.
    Remake(usize, SourceType),
    /// By its position among the history's policies.
    Policy(usize, Change),
    /// Acts on the first Secret that the rule would generate for the trigger.
    Copy(Rule, Trigger, CopyEdit),
    /// Empties the Namespace that is being deleted, and removes it.
    FinishNamespace,
    DeleteKey,
    Wait(u64),
    /// The leader loses its Lease. If its process also has the webhook, that lives on.
    KillLeader,
    KillAll,
    /// Starts whatever is not running.
    Start,
    Crash(Crash),
    /// Holds up one of the leader's calls, after so many more.
    Stall(usize),
    AwaitStall,
    Compact,
    /// The watches of a kind fall behind by so many seconds.
    Lag(&'static str, u64),
    Deny(&'static str, &'static str),
    /// The chance of faults in percent, and the longest latency in milliseconds.
    Network(u8, u64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Edit {
    /// Gives it a new value, and the label that rules select.
    Select,
    Deselect,
    Delete,
    AddFinalizer,
    RemoveFinalizer,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SourceType {
    Plain,
    Immutable,
    Typed,
}

/// Each but `Delete` also creates the policy if it is not there.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Apply,
    NewValue,
    Sync(bool),
    Orphan(bool),
    /// Removes the rule, or puts it back.
    Toggle(Rule),
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CopyEdit {
    Edit,
    /// Edits it and makes it immutable.
    Freeze,
    /// Removes its labels and annotations, and edits it.
    Strip,
    Delete,
    AddFinalizer,
    /// Makes it again from a backup: with its labels and annotations, and a new UID and creation time.
    Restore,
    /// Creates a user's own object of that name, with a key that the rule also writes or without.
    Own {
        clashes: bool,
    },
    /// Creates an object with a copy's labels, and no more.
    Forge,
}

/// An object that is made again sooner after its first creation cannot be told from the first by its signed time.
const SOONEST_RESTORE: Duration = Duration::from_secs(4);

impl Run {
    pub(super) async fn take(&mut self, step: &Step) {
        let cluster = self.cluster.clone();
        match *step {
            Step::Trigger(trigger, edit) => {
                let value = self.fresh();
                self.edit(trigger.id(), "active", edit, &value, false).await;
            }
            Step::Refused(trigger, edit) => {
                cluster.faults.lock().refusing = true;
                self.edit(trigger.id(), "active", edit, NEVER_STORED, false).await;
                cluster.faults.lock().refusing = false;
            }
            Step::DryRun(trigger, edit) => self.edit(trigger.id(), "active", edit, NEVER_STORED, true).await,
            Step::Source(source, edit) => {
                let value = self.fresh();
                self.edit(&source_id(source), "shared", edit, &value, false).await;
            }
            Step::Remake(source, source_type) => self.remake(source, source_type).await,
            Step::Policy(position, change) => self.change_policy(position, change).await,
            Step::Copy(rule, trigger, edit) => {
                if let Some((path, _)) = rule.products(trigger).first() {
                    self.edit_copy(&id("Secret", path), edit).await;
                }
            }
            Step::FinishNamespace => self.finish_namespace().await,
            Step::DeleteKey => self.delete(&id("Secret", &format!("{HOME}/{KEY}"))).await,
            Step::Wait(milliseconds) => sleep(Duration::from_millis(milliseconds)).await,
            Step::KillLeader => {
                cluster.kill_leader();
                self.audit.note_leader(false);
            }
            Step::KillAll => {
                cluster.kill_leader();
                cluster.kill_webhook();
                self.audit.note_leader(false);
            }
            Step::Start => self.revive(),
            Step::Crash(crash) => cluster.faults.lock().crash = Some(crash),
            Step::Stall(calls) => cluster.faults.lock().stall = Some(calls),
            Step::AwaitStall => {
                for _ in 0..200 {
                    if cluster.faults.lock().stall.is_some() {
                        sleep(Duration::from_millis(5)).await;
                    }
                }
            }
            Step::Compact => cluster.server.compact(),
            Step::Lag(kind, seconds) => cluster.delay_watches(kind, Duration::from_secs(seconds)),
            Step::Deny(verb, kind) => cluster.faults.lock().denied.push((verb, kind)),
            Step::Network(chance, latency) => {
                let mut faults = cluster.faults.lock();
                (faults.chance, faults.longest_latency_ms) = (chance, latency);
            }
        }
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        token(self.values)
    }

    async fn edit(&self, id: &Id, label: &str, edit: Edit, value: &str, dry_run: bool) {
        let client = self.user.dry_run(dry_run);
        let labelled = |on: &str| match id.kind.as_str() {
            "Namespace" => json!({"metadata": {"labels": {label: on, "value": value}}}),
            _ => json!({"metadata": {"labels": {label: on}}, "data": {"value": value}}),
        };
        let finalizers = |all: Value| json!({"metadata": {"finalizers": all}});
        let (kind, Id { namespace, name, .. }) = (api(&id.kind), id);
        _ = match edit {
            Edit::Select => self.cluster.write(&client, &document(id, &labelled("true"))).await,
            Edit::Deselect => self.cluster.write(&client, &document(id, &labelled("false"))).await,
            Edit::AddFinalizer => {
                client
                    .merge(kind, namespace, name, &finalizers(json!(["example.com/hold"])))
                    .await
            }
            Edit::RemoveFinalizer => client.merge(kind, namespace, name, &finalizers(Value::Null)).await,
            Edit::Delete => client
                .delete(kind, namespace, name, &Deletion::default())
                .await
                .map(Value::from),
        };
    }

    async fn delete(&self, id: &Id) {
        self.edit(id, "", Edit::Delete, "", false).await;
    }

    pub(super) async fn remove_finalizers(&self, id: &Id) {
        self.edit(id, "", Edit::RemoveFinalizer, "", false).await;
    }

    async fn remake(&mut self, source: usize, source_type: SourceType) {
        let id = source_id(source);
        let value = self.fresh();
        self.delete(&id).await;
        let mut source = document(
            &id,
            &json!({"metadata": {"labels": {"shared": "true"}}, "data": {"value": value}}),
        );
        match source_type {
            SourceType::Plain => {}
            SourceType::Immutable => source.set(&["immutable"], true),
            SourceType::Typed => source.set(&["type"], "example.com/token"),
        }
        _ = self.user.create(api("Secret"), &source).await;
    }

    async fn change_policy(&mut self, position: usize, change: Change) {
        let name = format!("policy-{position}");
        let spec = &mut self.specs[position];
        match change {
            Change::Apply => {}
            Change::NewValue => spec.value += 1,
            Change::Sync(on) => spec.sync = on,
            Change::Orphan(on) => spec.orphan = on,
            Change::Toggle(rule) if !spec.rules.contains(&rule) => spec.rules.push(rule),
            Change::Toggle(rule) if spec.rules.len() > 1 => spec.rules.retain(|other| *other != rule),
            Change::Toggle(_) => {}
            Change::Delete => {
                let id = Id::of(&spec.document(&name));
                return self.delete(&id).await;
            }
        }
        let spec: Spec = spec.clone();
        let stored = self.cluster.write(&self.user, &spec.document(&name)).await.unwrap();
        self.audit
            .model
            .specs
            .insert((stored.uid().into(), stored.generation()), spec);
    }

    async fn edit_copy(&mut self, id: &Id, edit: CopyEdit) {
        let value = self.fresh();
        let patch = match edit {
            CopyEdit::Edit => json!({"data": {"value": value}}),
            CopyEdit::Freeze => json!({"data": {"value": value}, "immutable": true}),
            CopyEdit::Strip => json!({"metadata": {"labels": null, "annotations": null}, "data": {"value": value}}),
            CopyEdit::Delete => return self.delete(id).await,
            CopyEdit::AddFinalizer => return self.edit(id, "", Edit::AddFinalizer, "", false).await,
            CopyEdit::Own { clashes } => {
                let data = if clashes {
                    json!({"value": value, "policy": value})
                } else {
                    json!({"mine": value})
                };
                _ = self
                    .user
                    .create(api("Secret"), &document(id, &json!({"data": data})))
                    .await;
                return;
            }
            CopyEdit::Restore | CopyEdit::Forge => return self.restore(id, matches!(edit, CopyEdit::Forge)).await,
        };
        _ = self.user.merge(api("Secret"), &id.namespace, &id.name, &patch).await;
    }

    async fn restore(&self, id: &Id, labels_only: bool) {
        let log = self.cluster.log.lock().clone();
        let Some(backup) = log
            .iter()
            .rfind(|it| it.id == *id && it.user == BACKGROUND && !it.new.is_null())
        else {
            return;
        };
        tokio::time::sleep_until(backup.stored + SOONEST_RESTORE).await;
        let mut restored = backup.new.clone();
        let kept: &[&str] = if labels_only {
            &["labels"]
        } else {
            &["labels", "annotations"]
        };
        let kept = kept
            .iter()
            .chain(&["namespace", "name"])
            .map(|key| (*key, &backup.new["metadata"][*key]));
        restored.set(&["metadata"], Value::object(kept.filter(|(_, value)| !value.is_null())));
        self.delete(id).await;
        _ = self.user.create(api("Secret"), &restored).await;
    }

    pub(super) async fn finish_namespace(&self) {
        let namespace = self.cluster.get(Trigger::Team.id());
        if !namespace.is_terminating() {
            return;
        }
        let within = Scope {
            namespace: namespace.name().into(),
            ..Scope::default()
        };
        for secret in self.cluster.server.list(api("Secret"), within).unwrap() {
            self.remove_finalizers(&Id::of(&secret)).await;
            self.delete(&Id::of(&secret)).await;
        }
        self.cluster.finalize(&namespace);
    }
}

pub(super) fn source_id(source: usize) -> Id {
    id("Secret", &format!("sources/{}", SOURCES[source]))
}

fn document(id: &Id, content: &Value) -> Value {
    merge::patch(
        object(&id.kind, &format!("{}/{}", id.namespace, id.name), json!({})),
        content,
    )
}
