//! Loads definitions, as the caller. What cannot be applied is reported, and stops nothing else.
//!
//! Users and permissions come last, because they may take away rights of the caller's that the rest needs.

use std::collections::BTreeMap;
use std::mem::take;

use crossdock_engine::access::Permission;
use crossdock_message::Name;
use crossdock_session::{Command, argument};
use serde::Serialize;

use super::file::{File, HostEntry, PermissionEntry, UserEntry, has_entries};
use super::topics::TopicPermission;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::rabbitmq::{absent, bindings, hosts, permissions, policies, users};
use crate::http::session::Session;

/// Declarations that share a sync.
const BATCH: usize = 256;
const KEYS_SHOWN: usize = 5;

#[derive(Serialize)]
pub(super) struct NotApplied {
    kind: &'static str,
    name: String,
    vhost: Option<Name>,
    reason: String,
}

/// With `only_host`, all that belongs in a virtual host goes into that one, and nothing else is loaded.
pub(super) async fn apply(caller: &Caller, mut file: File, only_host: Option<Name>) -> Result<Vec<NotApplied>> {
    if file.is_something_else() {
        let keys = file.rest.keys().take(KEYS_SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(Failure::bad_request(format!("these are not definitions: the file has only {keys}")));
    }
    let mut import = Import { caller, not_applied: Vec::new() };
    if let Some(host) = &only_host {
        file.places().for_each(|place| *place = Some(host.clone()));
        import.leave_out_global_sections(&mut file);
    } else if file.places().any(|place| place.is_none()) {
        return Err(Failure::bad_request("an entry names no vhost; post one vhost's file to /api/definitions/VHOST"));
    }
    caller.audit("import definitions", only_host.as_deref(), "");
    import.report_unsupported(&file);
    import.hosts(take(&mut file.vhosts));

    let permissions = import.narrowed(take(&mut file.permissions), &file.topic_permissions);
    let lets_caller_in = |it: &Permission| it.user == caller.who.name && !caller.engine.reaches(&caller.who, &it.host);
    let (early, late) = permissions.into_iter().partition(lets_caller_in);
    import.permissions(early);
    // Policies first, so that each queue starts with its own.
    import.policies(&mut file);
    import.topology(&mut file).await;
    import.users(file.users).await;
    import.permissions(late);
    Ok(import.not_applied)
}

struct Import<'a> {
    caller: &'a Caller,
    not_applied: Vec<NotApplied>,
}

/// What one command declares.
struct Subject {
    kind: &'static str,
    action: &'static str,
    name: String,
}

impl Import<'_> {
    fn report(&mut self, kind: &'static str, name: &str, host: Option<&Name>, reason: impl Into<String>) {
        let entry = NotApplied { kind, name: name.into(), vhost: host.cloned(), reason: reason.into() };
        // Few clients show the answer.
        tracing::warn!(kind, ?name, vhost = ?entry.vhost, reason = ?entry.reason, "a definition was not applied");
        self.not_applied.push(entry);
    }

    fn leave_out_global_sections(&mut self, file: &mut File) {
        for (section, count) in [
            ("vhosts", take(&mut file.vhosts).len()),
            ("users", take(&mut file.users).len()),
            ("permissions", take(&mut file.permissions).len()),
            ("topic_permissions", take(&mut file.topic_permissions).len()),
        ] {
            if count > 0 {
                self.report("section", section, None, "it is for the whole broker; post the file to /api/definitions");
            }
        }
    }

    fn report_unsupported(&mut self, file: &File) {
        for parameter in &file.parameters {
            let (kind, reason) = match parameter.fields.component.as_str() {
                "shovel" => ("shovel", absent::BRIDGES),
                "federation-upstream" => ("federation-upstream", absent::BRIDGES),
                "federation-upstream-set" => ("federation-upstream-set", absent::BRIDGES),
                "operator_policy" => ("operator_policy", absent::OPERATOR_POLICIES),
                "vhost-limits" => ("vhost_limits", absent::LIMITS),
                _ => ("parameter", absent::PARAMETERS),
            };
            self.report(kind, &parameter.name, parameter.vhost.as_ref(), reason);
        }
        // RabbitMQ does not load another cluster's id either.
        for parameter in file.global_parameters.iter().filter(|it| it.name != "internal_cluster_id") {
            self.report("global_parameter", &parameter.name, None, absent::GLOBAL_PARAMETERS);
        }
        // A virtual host's own file repeats its description in `metadata`.
        for (section, _) in file.rest.iter().filter(|(key, value)| *key != "metadata" && has_entries(value)) {
            self.report("section", section, None, "there is no such section");
        }
    }

    fn hosts(&mut self, entries: Vec<HostEntry>) {
        for HostEntry { name, metadata, limits, fields } in entries {
            let fields = fields.or(metadata);
            fields.unsupported().for_each(|reason| self.report("vhost_setting", &name, Some(&name), reason));
            if has_entries(&limits) {
                self.report("vhost_limits", &name, Some(&name), absent::LIMITS);
            }
            if let Err(failure) = hosts::save(self.caller, &name, fields) {
                self.report("vhost", &name, None, failure.reason);
            }
        }
    }

    async fn users(&mut self, entries: Vec<UserEntry>) {
        for UserEntry { name, limits, fields } in entries {
            if has_entries(&limits) {
                self.report("user_limits", &name, None, absent::LIMITS);
            }
            if let Err(failure) = users::save(self.caller, &name, &fields).await {
                self.report("user", &name, None, failure.reason);
            }
        }
    }

    /// The file's permissions, and those here already that a topic permission concerns, each within its topic permissions.
    fn narrowed(&mut self, entries: Vec<PermissionEntry>, topics: &[TopicPermission]) -> Vec<Permission> {
        let mut present = self.caller.engine.permissions();
        present.retain(|permission| topics.iter().any(|topic| topic.concerns(permission)));
        let given = entries.into_iter().map(|entry| entry.fields.into_permission(entry.vhost, entry.user));
        let mut permissions: BTreeMap<_, _> =
            present.into_iter().chain(given).map(|it| ((it.user.clone(), it.host.clone()), it)).collect();
        for topic in topics {
            let mut reason = absent::TOPIC_PERMISSIONS.to_owned();
            if let Some(permission) = permissions.get_mut(&(topic.user.clone(), topic.vhost.clone())) {
                topic.narrow(permission);
                reason = format!("{reason}; {}", topic.consequence());
            }
            self.report(
                "topic_permission",
                &format!("{} on {}", topic.user, topic.exchange),
                Some(&topic.vhost),
                reason,
            );
        }
        permissions.into_values().collect()
    }

    fn permissions(&mut self, permissions: Vec<Permission>) {
        for permission in permissions {
            let (user, host) = (permission.user.clone(), permission.host.clone());
            if let Err(failure) = permissions::save(self.caller, permission) {
                self.report("permission", &user, Some(&host), failure.reason);
            }
        }
    }

    fn policies(&mut self, file: &mut File) {
        for entry in take(&mut file.policies) {
            let (host, name) = (entry.vhost.unwrap_or_default(), entry.name);
            match policies::save(self.caller, &host, &name, entry.fields) {
                Ok((_, idle_keys)) => idle_keys.iter().for_each(|key| {
                    self.report("policy_key", &name, Some(&host), format!("'{key}' has no effect; the rest applies"));
                }),
                Err(failure) => self.report("policy", &name, Some(&host), failure.reason),
            }
        }
    }

    async fn topology(&mut self, file: &mut File) {
        let mut by_host = BTreeMap::<Name, Vec<(Subject, Command)>>::new();
        let mut add = |host: Option<Name>, kind, action, name: String, command| {
            by_host.entry(host.unwrap_or_default()).or_default().push((Subject { kind, action, name }, command));
        };
        // Every virtual host has its default exchange, and the bindings from it.
        for entry in take(&mut file.exchanges).into_iter().filter(|entry| !entry.name.is_empty()) {
            let command = Command::DeclareExchange(Box::new(entry.fields.into_spec(entry.name.clone())));
            add(entry.vhost, "exchange", "declare exchange", entry.name.into(), command);
        }
        for entry in take(&mut file.queues) {
            let (host, arguments) = (entry.vhost.as_ref(), entry.fields.arguments());
            if arguments.get(argument::QUEUE_TYPE).and_then(|kind| kind.as_str()) == Some("stream") {
                self.report("stream", &entry.name, host, "streams are not supported");
                continue;
            }
            for (key, _) in arguments.iter().filter(|(key, _)| !argument::OF_QUEUES.contains(&key.as_str())) {
                self.report("queue_argument", &entry.name, host, format!("'{key}' has no effect; the rest applies"));
            }
            match entry.fields.into_command(entry.name.clone()) {
                Ok(command) => add(entry.vhost, "queue", "declare queue", entry.name.into(), command),
                Err(failure) => self.report("queue", &entry.name, host, failure.reason),
            }
        }
        for entry in take(&mut file.bindings).into_iter().filter(|entry| !entry.source.is_empty()) {
            let binding = entry.fields.into_binding(entry.source, entry.destination_type, entry.destination);
            add(entry.vhost, "binding", "bind", bindings::describe(&binding), Command::Bind(Box::new(binding)));
        }
        for (host, declarations) in by_host {
            self.declare(&host, declarations).await;
        }
    }

    async fn declare(&mut self, host: &Name, declarations: Vec<(Subject, Command)>) {
        let mut session = match Session::open(self.caller, host).await {
            Ok(session) => session,
            Err(error) => {
                return declarations
                    .iter()
                    .for_each(|(it, _)| self.report(it.kind, &it.name, Some(host), error.cause()));
            }
        };
        let mut declarations = declarations.into_iter();
        while declarations.len() > 0 {
            let (subjects, commands): (Vec<_>, Vec<_>) = declarations.by_ref().take(BATCH).unzip();
            for (subject, outcome) in subjects.into_iter().zip(session.call_all(commands).await) {
                match outcome {
                    Ok(_) => self.caller.audit(subject.action, Some(host), &subject.name),
                    Err(error) => self.report(subject.kind, &subject.name, Some(host), error.cause()),
                }
            }
            tokio::task::yield_now().await;
        }
    }
}
